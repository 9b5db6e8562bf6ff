package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/serving"
	"github.com/tenantgate/tenantgate/internal/tenancy"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// serverFlags are those of both servers.
type serverFlags struct {
	serving               serving.Options
	tenancy               tenancy.Options
	kubeconfig            string
	maxStaleness          time.Duration
	logLevel              logLevel
	memoryLimit           int64
	protectKubernetesKeys bool
	allowSharedNodes      bool
}

func (f *serverFlags) add(flags *pflag.FlagSet, port uint16) {
	f.serving.AddFlags(flags, port)
	addTenancyFlags(flags, &f.tenancy)
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "The server's own login to the cluster. Defaults to its pod's.")
	flags.DurationVar(&f.maxStaleness, "max-staleness", 15*time.Second, "How long to keep deciding while cut off from the API server's changes.")
	flags.Var(&f.logLevel, "log-level", "debug, info, warn or error. Requests are logged at info.")
	flags.Int64Var(&f.memoryLimit, "memory-limit-bytes", 0, "The container's memory limit, which the garbage collector then stays well under. Off unless above zero.")
	flags.BoolVar(&f.protectKubernetesKeys, "protect-kubernetes-keys", true, "Protect node keys in the kubernetes.io and k8s.io domains.")
	flags.BoolVar(&f.allowSharedNodes, "allow-shared-node-changes", false, "Let tenants taint, cordon and delete nodes that are in several pools.")
}

// server holds the parts that both servers are built on.
type server struct {
	serving.Server
	namespace string
	client    *upstream.Client
	clients   tenancy.Clients
	store     *tenancy.Store
	reviewer  *filters.Reviewer
	nodeGuard filters.NodeGuard
}

func (f *serverFlags) newServer(name string) (*server, error) {
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: f.logLevel.Level})))
	klog.SetSlogLogger(slog.New(libraryLog{slog.Default().Handler()}))

	if os.Getenv("GOGC") == "" {
		// The live heap is small, so collecting twice as often costs little.
		debug.SetGCPercent(50)
	}
	if f.memoryLimit > 0 && os.Getenv("GOMEMLIMIT") == "" {
		// The container's limit also counts socket buffers and the program's file.
		debug.SetMemoryLimit(f.memoryLimit / 5 * 4)
	}
	config, namespace, err := serverConfig(f.kubeconfig)
	if err != nil {
		return nil, err
	}
	s := &server{namespace: namespace, nodeGuard: filters.NodeGuard{OpenKubernetesKeys: !f.protectKubernetesKeys, OpenSharedNodes: f.allowSharedNodes}}
	s.Name, s.Options, s.Registry = name, f.serving, prometheus.NewRegistry()
	sent := promauto.With(s.Registry).NewCounter(prometheus.CounterOpts{
		Name: "tenantgate_upstream_requests_total", Help: "Requests sent to the API server, reviews included.",
	})
	if s.client, err = upstream.New(config, sent.Inc); err == nil {
		s.clients, err = newClients(s.client.OwnConfig())
	}
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig %s: %w", f.kubeconfig, err)
	}
	s.store = tenancy.NewStore(s.clients, f.tenancy, f.maxStaleness)
	s.reviewer = filters.NewReviewer(s.clients.Typed.AuthorizationV1().SubjectAccessReviews())
	s.Background = []func(context.Context){s.client.Run, s.store.Run}
	s.Ready = func() error {
		_, err := s.store.Snapshot()
		return err
	}
	return s, nil
}
