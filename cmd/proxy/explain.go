package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/tenantgate/tenantgate/internal/access"
	"github.com/tenantgate/tenantgate/internal/check"
	"github.com/tenantgate/tenantgate/internal/explain"
	"github.com/tenantgate/tenantgate/internal/policy"
)

// userFlags name a user as kubectl's do.
type userFlags struct {
	name   string
	groups []string
}

func (f *userFlags) add(flags *pflag.FlagSet, usage string) {
	flags.StringVar(&f.name, "as", "", usage)
	flags.StringArrayVar(&f.groups, "as-group", nil, "A group of that user. Repeatable.")
}

// user returns nil if none is named. It adds the groups that impersonation would.
func (f *userFlags) user() (user.Info, error) {
	if f.name == "" {
		if f.groups != nil {
			return nil, errors.New("--as-group needs --as")
		}
		return nil, nil
	}
	groups := f.groups
	if namespace, _, err := serviceaccount.SplitUsername(f.name); err == nil && groups == nil {
		groups = serviceaccount.MakeGroupNames(namespace)
	}
	if !slices.Contains(groups, user.AllAuthenticated) {
		groups = append(groups, user.AllAuthenticated)
	}
	return &user.DefaultInfo{Name: f.name, Groups: groups}, nil
}

type explainFlags struct {
	kubeconfigFlags
	userFlags
	options   access.Options
	modeGiven bool
	request   policy.Request
}

func newExplainCommand() *cobra.Command {
	f := &explainFlags{}
	command := &cobra.Command{
		Use: "explain --as USER [--as-group GROUP] [VERB RESOURCE[/NAME]]", Short: "Say what a user sees through the proxy, and why",
		RunE: func(command *cobra.Command, arguments []string) error {
			f.modeGiven = command.Flags().Changed("standalone")
			text, err := f.run(command.Context(), arguments)
			if err == nil {
				_, err = fmt.Fprint(command.OutOrStdout(), text)
			}
			return err
		},
	}
	flags := command.Flags()
	f.kubeconfigFlags.add(flags)
	f.userFlags.add(flags, "The user to explain.")
	addTenancyFlags(flags, &f.options)
	flags.StringVarP(&f.request.Namespace, "namespace", "n", "", "The request's namespace. Without one, it is across namespaces.")
	flags.StringVar(&f.request.Subresource, "subresource", "", "The request's subresource.")
	return command
}

func (f *explainFlags) run(ctx context.Context, arguments []string) (string, error) {
	who, err := f.user()
	if who == nil || len(arguments) != 0 && len(arguments) != 2 {
		return "", errors.Join(err, errors.New("usage: proxy explain --as USER [--as-group GROUP] [VERB RESOURCE[/NAME]]"))
	}
	clients, err := f.clients()
	if err == nil && !f.modeGiven {
		f.options.Standalone, err = check.Cluster{Clients: clients}.Standalone(ctx)
	}
	if err != nil {
		return "", err
	}
	snapshot, err := access.Load(ctx, clients, f.options)
	if err != nil {
		return "", err
	}
	explainer := &explain.Explainer{
		Decider: policy.NewDecider(clients.Typed), Access: snapshot.UserAccess(who), Objects: clients.Metadata,
	}
	if len(arguments) == 0 {
		return explainer.Overview(ctx)
	}
	var resource string
	f.request.Verb = strings.ToLower(arguments[0])
	resource, f.request.Name, _ = strings.Cut(arguments[1], "/")
	known, err := explainer.Mapper.Discover(ctx)
	if err != nil {
		return "", err
	}
	resolved, served := known.Resolve(resource)
	if f.request.GroupVersionResource = resolved.GroupVersionResource; !served {
		return "", fmt.Errorf("the cluster does not serve %q", resource)
	}
	return explainer.Decision(ctx, f.request)
}
