package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/upkeep"
	"github.com/tenantgate/tenantgate/internal/webhook"
)

type webhookFlags struct {
	serverFlags
	protectNamespaceSecurity bool
}

func newWebhookCommand() *cobra.Command {
	f := &webhookFlags{}
	command := &cobra.Command{
		Use: "webhook", Short: "Run the companion: the admission backstop and, with --standalone, namespace upkeep", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := positive(command.Flags(), "max-staleness"); err != nil {
				return err
			}
			return f.run(command.Context())
		},
	}
	f.add(command.Flags(), 9443)
	command.Flags().BoolVar(&f.protectNamespaceSecurity, "protect-namespace-security", true,
		"With --standalone, keep tenant users from changing a namespace's Pod Security labels, platform keys, owner references and finalizers.")
	return command
}

func (f *webhookFlags) run(ctx context.Context) error {
	f.tenancy.KeepObjects = true
	s, err := f.newServer("webhook")
	if err != nil {
		return err
	}
	config := webhook.Config{
		Store: s.store, Reviewer: s.reviewer, Nodes: s.nodeGuard, Live: upkeep.LiveNamespaces{Client: s.clients.Typed}, Registry: s.Registry,
		Namespaces: filters.NamespaceGuard{OpenSecurityFields: !f.protectNamespaceSecurity},
	}
	jobs := []func(context.Context){upkeep.NewAuditor(s.clients, s.store, s.Registry).Run}
	if f.tenancy.Standalone {
		config.Quota = upkeep.NewQuota(s.clients.Typed, s.namespace)
		jobs = append(jobs, (&upkeep.Reconciler{Clients: s.clients, Store: s.store, Quota: config.Quota, Guard: config.Namespaces, Namespace: s.namespace}).Run)
	}
	s.Handler = webhook.NewHandler(config)
	s.Background = append(s.Background, func(ctx context.Context) { upkeep.Lead(ctx, s.clients.Typed, s.namespace, jobs...) })
	return s.Run(ctx)
}
