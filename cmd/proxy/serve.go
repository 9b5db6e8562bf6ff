package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/discovery"

	"github.com/tenantgate/tenantgate/internal/authn"
	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/nodewrite"
	"github.com/tenantgate/tenantgate/internal/proxy"
	"github.com/tenantgate/tenantgate/internal/serving"
	"github.com/tenantgate/tenantgate/internal/tenancy"
	"github.com/tenantgate/tenantgate/internal/views"
)

type serveFlags struct {
	serverFlags
	clientCA, authenticationConfig string
	nodeAction                     string
	enableSSL                      bool
	trustedProxies                 []string
	certificateHeader              string
	groupPattern                   string
	publishedCA, caConfigMap       string
	newTokens                      authn.NewTokenLimits
	proxy                          proxy.Config
	limits                         *pflag.FlagSet
}

func newServeCommand() *cobra.Command {
	f := &serveFlags{}
	command := &cobra.Command{
		Use: "serve", Short: "Run the proxy", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := f.validate(command.Flags()); err != nil {
				return err
			}
			return f.run(command.Context())
		},
	}
	flags := command.Flags()
	f.add(flags, 9001)
	flags.StringVar(&f.clientCA, "client-ca-file", "", "The CAs to accept client certificates from. Defaults to the cluster's.")
	flags.StringVar(&f.authenticationConfig, "authentication-config", "", "An AuthenticationConfiguration with OIDC issuers to verify in the proxy.")
	flags.StringVar(&f.nodeAction, "node-metadata-action", "reject", "What to do with a change to a protected node key: reject or strip.")
	flags.BoolVar(&f.enableSSL, "enable-ssl", true, "Serve TLS. False serves plain HTTP, for use behind an ingress that ends TLS.")
	flags.StringSliceVar(&f.trustedProxies, "trusted-proxy-cidrs", nil, "The peers that may forward a client's certificate and address.")
	flags.StringVar(&f.certificateHeader, "xfcc-header-name", "X-Forwarded-Client-Cert", "The header in which those peers forward it.")
	flags.StringSliceVar(&f.proxy.Groups.Ignored, "ignored-impersonation-group", nil, "Groups to leave out when impersonating, by exact name.")
	flags.StringVar(&f.groupPattern, "impersonation-group-regexp", "", "Impersonate only the groups that match.")
	flags.StringSliceVar(&f.proxy.AllowedOrigins, "cors-allowed-origins", nil, "Patterns of the origins that browsers may call from. Off if empty.")
	flags.StringVar(&f.publishedCA, "publish-ca-file", "", "A CA file to keep copied into --publish-ca-configmap.")
	flags.StringVar(&f.caConfigMap, "publish-ca-configmap", "tenantgate-ca", "A ConfigMap in the proxy's namespace.")
	f.limits = f.limitFlags()
	flags.AddFlagSet(f.limits)
	return command
}

func (f *serveFlags) validate(flags *pflag.FlagSet) (err error) {
	if f.nodeAction != "reject" && f.nodeAction != "strip" {
		return fmt.Errorf("--node-metadata-action must be reject or strip, not %q", f.nodeAction)
	}
	if !f.enableSSL && f.serving.CertFile+f.serving.KeyFile != "" {
		return errors.New("--enable-ssl=false serves plain HTTP, so it takes no --tls-cert-file or --tls-private-key-file")
	}
	for _, text := range f.trustedProxies {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return fmt.Errorf("--trusted-proxy-cidrs: %w", err)
		}
		f.proxy.TrustedProxies = append(f.proxy.TrustedProxies, prefix)
	}
	for _, origin := range f.proxy.AllowedOrigins {
		// The API server's rule: a pattern must pin both ends of the host, or example.com would let in example.com.evil.
		if _, err := regexp.Compile(origin); err != nil || !strings.Contains(origin, "^") && !strings.Contains(origin, "//") ||
			!strings.ContainsAny(origin, "$:") {
			return fmt.Errorf(`--cors-allowed-origins: %q must be a pattern that pins the host at both ends, such as //example\.com(:|$)`, origin)
		}
	}
	if f.proxy.Groups.Keep, err = tenancy.CompilePattern(f.groupPattern); err != nil {
		return fmt.Errorf("--impersonation-group-regexp: %w", err)
	}
	names := []string{"max-staleness"}
	f.limits.VisitAll(func(limit *pflag.Flag) { names = append(names, limit.Name) })
	return positive(flags, names...)
}

func (f *serveFlags) run(ctx context.Context) error {
	s, err := f.newServer("proxy")
	if err != nil {
		return err
	}
	config := f.proxy
	if config.Authenticator, err = f.newAuthenticator(context.WithoutCancel(ctx), s); err != nil {
		return err
	}
	config.Store, config.Client, config.Log = s.store, s.client, slog.Default()
	config.Decider = newDecider(s.clients, s.reviewer)
	config.Decider.Guard = s.nodeGuard
	config.Views = views.NewServer(s.client, s.store)
	config.Metrics = proxy.NewMetrics(s.Registry, config.Views.UpstreamWatches)
	config.Nodes = &nodewrite.Writer{Client: s.client, Guard: s.nodeGuard, Strip: f.nodeAction == "strip"}
	config.Draining, s.Drain = context.WithCancel(context.WithoutCancel(ctx))
	defer s.Drain()
	s.Handler, s.Plain, s.ClientCertificate = proxy.NewHandler(config), !f.enableSSL, true
	s.HTTP2, s.StallTimeout, s.HeaderBytes = true, config.Limits.WatchWriteTimeout, int(min(config.Limits.HeaderBytes, 1<<30))
	s.Background = append(s.Background, config.Views.Run, func(ctx context.Context) { config.Decider.Catalog.Follow(ctx, s.clients.Metadata) })
	if f.publishedCA != "" {
		s.Background = append(s.Background,
			serving.CAPublisher{Client: s.clients.Typed, File: f.publishedCA, Namespace: s.namespace, Name: f.caConfigMap}.Run)
	}
	return s.Run(ctx)
}

func newDecider(clients tenancy.Clients, reviewer *filters.Reviewer) filters.Decider {
	return filters.Decider{Reviewer: reviewer, Catalog: filters.NewCatalog(discovery.ToDiscoveryInterfaceWithContext(clients.Typed.Discovery()))}
}

func (f *serveFlags) newAuthenticator(ctx context.Context, s *server) (*authn.Authenticator, error) {
	clusterCA := authn.NewClusterCA(s.clients.Typed)
	config := authn.Config{
		TokenReviews: s.clients.Typed.AuthenticationV1().TokenReviews(), ClusterCA: clusterCA, ClientCA: clusterCA.VerifyOptions,
		TrustedProxies: f.proxy.TrustedProxies, CertificateHeader: f.certificateHeader, NewTokens: f.newTokens,
	}
	s.Background = append(s.Background, clusterCA.Run)
	storeReady := s.Ready
	s.Ready = func() error { return errors.Join(storeReady(), clusterCA.Ready()) }
	if f.clientCA != "" {
		ca, err := dynamiccertificates.NewDynamicCAContentFromFile("client-ca", f.clientCA)
		if err != nil {
			return nil, fmt.Errorf("--client-ca-file %s: %w", f.clientCA, err)
		}
		config.ClientCA = ca.VerifyOptions
		s.Background = append(s.Background, func(ctx context.Context) { ca.Run(ctx, 1) })
	}
	if f.authenticationConfig != "" {
		var err error
		if config.Issuers, err = authn.LoadIssuers(ctx, f.authenticationConfig); err != nil {
			return nil, fmt.Errorf("--authentication-config %s: %w", f.authenticationConfig, err)
		}
	}
	return authn.New(config), nil
}
