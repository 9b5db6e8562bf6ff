package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"regexp"
	"strings"
	"time"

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
	newTokens, newTokenReviews     int64
	proxy                          proxy.Config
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
	flags, limits := command.Flags(), &f.proxy.Limits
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
	flags.Int64Var(&limits.BodyBytes, "max-request-body-bytes", 3<<20, "A larger body gets 413.")
	flags.Int64Var(&limits.HeaderBytes, "max-request-header-bytes", 256<<10, "A larger URL and headers get 431.")
	flags.Int64Var(&limits.RequestsPerUser, "max-requests-per-user", 200, "A user with this many short requests in flight gets 429.")
	flags.Int64Var(&limits.WatchesPerUser, "max-watches-per-user", 2000, "A user with this many watches and streams open gets 429.")
	flags.Int64Var(&limits.BodyBytesPerUser, "max-body-bytes-per-user", 32<<20, "A user for whom this much of request bodies is held gets 429.")
	flags.Int64Var(&limits.ListBytesPerUser, "max-list-bytes-per-user", 1<<30, "A user for whom this much of filtered lists is held gets 429.")
	flags.Int64Var(&limits.ObjectBytesPerUser, "max-object-bytes-per-user", 64<<20, "A user whose filtered lists and watches hold this much of objects in memory gets 429.")
	flags.Int64Var(&limits.GroupShares, "service-account-shares", 5, "How many users' limits a tenant's service accounts have together. So have all anonymous callers.")
	flags.Int64Var(&f.newTokenReviews, "max-new-token-reviews", 16, "How many tokens get their first review at a time.")
	flags.Int64Var(&f.newTokens, "max-new-tokens-per-address", 1000, "An address with this many tokens waiting for their first review gets 429.")
	flags.IntVar(&limits.FairRequests, "fair-requests-per-user", 8, "While others are active, a user with more requests in flight goes in single file.")
	flags.IntVar(&limits.SustainedRequests, "sustained-requests-per-user", 2, "While others are active, how many requests go side by side of a user who never pauses.")
	flags.IntVar(&limits.PacedRate, "paced-requests-per-second", 50, "How many requests start from such a file at the least.")
	flags.DurationVar(&limits.PacedWait, "max-paced-wait", 15*time.Second, "A request gets 429 if those before it in the file may take longer.")
	flags.DurationVar(&limits.RequestTimeout, "request-timeout", 70*time.Second, "A request that is no watch or stream ends after this. Keep it above the API server's.")
	flags.DurationVar(&limits.WatchWriteTimeout, "watch-write-timeout", 10*time.Second, "A client that does not read its watch for this long is dropped.")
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
	return positive(flags, "max-staleness", "max-request-body-bytes", "max-request-header-bytes", "max-requests-per-user",
		"fair-requests-per-user", "paced-requests-per-second", "max-watches-per-user", "max-body-bytes-per-user", "max-list-bytes-per-user",
		"max-object-bytes-per-user", "service-account-shares", "max-paced-wait", "sustained-requests-per-user", "max-new-token-reviews",
		"max-new-tokens-per-address", "request-timeout", "watch-write-timeout")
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
	s.StallTimeout = config.Limits.WatchWriteTimeout
	s.Background = append(s.Background, config.Views.Run)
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
		TrustedProxies: f.proxy.TrustedProxies, CertificateHeader: f.certificateHeader,
		NewTokensPerAddress: f.newTokens, NewTokenReviews: f.newTokenReviews,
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
