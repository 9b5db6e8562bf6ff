// Package webhook is the companion's admission side. It holds no rule of its own: it asks package guard.
//
// On most clusters the API server sends no credential, so a review may come from anyone who can reach the port.
// No hook therefore writes or remembers anything, except the one for budgets, whose package says why that is safe.
package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"github.com/gorilla/mux"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes"
	psa "k8s.io/pod-security-admission/api"

	"github.com/tenantgate/tenantgate/internal/authz"
	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/companion/budget"
	"github.com/tenantgate/tenantgate/internal/companion/hosts"
	"github.com/tenantgate/tenantgate/internal/guard"
	"github.com/tenantgate/tenantgate/internal/keyed"
	"github.com/tenantgate/tenantgate/internal/probe"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/tenancy"
)

// maxReviewBytes holds two objects of the API server's largest size, and the rest of a review.
const maxReviewBytes = 7 << 20

// maxTokens limits an object that is decoded, as codec.CheckSize counts it. That is about as much as etcd stores, so
// that a tenant cannot make an object too large for an administrator to change or delete.
const maxTokens = 1_000_000

// Config is what the handler is made of.
type Config struct {
	Store      tenancy.Source
	Authorizer *authz.Authorizer
	Nodes      guard.Node
	Namespaces guard.Namespace
	Live       LiveNamespaces
	// Client acts as the companion.
	Client kubernetes.Interface
	// Standalone is false beside Capsule, which then decides on all but nodes and the size of tenants' objects.
	Standalone bool
	// PodSecurity returns the level that tenants' namespaces get, or nothing while that is not known.
	PodSecurity func(context.Context) psa.Level
	// Budgets and Hosts are needed only if Standalone is set.
	Budgets *budget.Budgets
	Hosts   *hosts.Hosts
	// Proxy is nil if no pod can use the proxy.
	Proxy    *PodsProxy
	Registry prometheus.Registerer
}

// LiveNamespaces asks the API server, where a snapshot could be a moment behind.
type LiveNamespaces interface {
	Get(ctx context.Context, name string) (*corev1.Namespace, error)
	// Count returns how many namespaces of a tenant take up its quota, and how many more are waiting for room in it.
	Count(ctx context.Context, tenant string) (counted, waiting int, err error)
	// Dependent returns a namespace that has an owner reference to the Tenant, if there is one.
	Dependent(ctx context.Context, tenant metav1.Object) (string, error)
	// Ties describes what would connect a namespace with its former tenant, if it went to the tenant of its label.
	Ties(ctx context.Context, snapshot *tenancy.Snapshot, namespace *corev1.Namespace, former string) ([]string, error)
}

// review is an admission request, and the answer so far.
type review struct {
	*admissionv1.AdmissionRequest
	caller   *tenancy.UserAccess
	warnings []string
	patch    []byte
}

func (r *review) dryRun() bool { return r.DryRun != nil && *r.DryRun }

// hook admits a request by returning nil, and refuses it with a 4xx Status.
type hook func(context.Context, *review) error

type server struct {
	Config
	reviews *prometheus.CounterVec
	// listing lets few of a tenant's reviews list namespaces or pods at a time, since the tenant can make those large.
	listing *keyed.Semaphore
}

// NewHandler serves the paths that the chart's webhook configurations name.
func NewHandler(config Config) http.Handler {
	s := &server{Config: config, listing: &keyed.Semaphore{Size: 2}}
	s.reviews = promauto.With(config.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "tenantgate_admission_reviews_total", Help: "Admission reviews answered.",
	}, []string{"hook", "decision"})
	router := mux.NewRouter()
	hooks := map[string]hook{
		"nodes":             s.node,
		"namespaces/attach": s.attach,
		"namespaces":        s.namespace,
		"cordon":            s.cordon,
		"pods":              s.pods,
		"tenants":           s.tenant,
		"fields":            s.fields,
		"limits":            s.limits,
		"accounts":          s.account,
		"defaults":          s.defaults,
		"budget":            s.budget,
		"ingresses":         s.ingress,
		"volumes":           s.volume,
		"claims":            s.claim,
	}
	turns := &keyed.Semaphore{Size: 1}
	for name, validate := range hooks {
		validate = withLargeReviewsInTurn(validate, turns)
		if !config.Standalone && name != "nodes" && name != "limits" {
			// These are called while a release that goes standalone replaces this pod. Until then, Capsule decides.
			validate = func(_ context.Context, r *review) error {
				r.warnings = nil
				return nil
			}
		}
		router.Handle("/"+name, s.serve(name, validate)).Methods(http.MethodPost)
	}
	return router
}

func (s *server) serve(name string, validate hook) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		var envelope admissionv1.AdmissionReview
		if err := json.NewDecoder(http.MaxBytesReader(w, request.Body, maxReviewBytes)).Decode(&envelope); err != nil ||
			envelope.Request == nil {
			code := http.StatusBadRequest
			if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
				code = http.StatusRequestEntityTooLarge
			}
			http.Error(w, "the body is not an AdmissionReview of at most 7 MiB", code)
			return
		}
		r := &review{AdmissionRequest: envelope.Request}
		if r.Name == probe.Name && r.dryRun() {
			r.warnings = append(r.warnings, probe.Answer(name))
		}
		snapshot, err := s.Store.Snapshot()
		if err == nil {
			r.caller = snapshot.UserAccess(upstream.UserFrom(r.UserInfo))
			err = validate(request.Context(), r)
		}
		response := &admissionv1.AdmissionResponse{UID: r.UID, Allowed: err == nil, Warnings: r.warnings}
		decision := "allow"
		refusal, ok := errors.AsType[*apierrors.StatusError](err)
		switch {
		case ok && refusal.Status().Code < http.StatusInternalServerError:
			decision = "deny"
			response.Result = new(refusal.Status())
		case err != nil:
			decision = "error"
		case r.patch != nil:
			response.Patch = r.patch
			response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		}
		s.reviews.WithLabelValues(name, decision).Inc()
		level := slog.LevelInfo
		if decision == "allow" && (name == "budget" || name == "defaults" || name == "pods") {
			// These hooks see every pod.
			level = slog.LevelDebug
		}
		slog.Log(request.Context(), level, "review", "hook", name, "user", r.UserInfo.Username, "verb",
			strings.ToLower(string(r.Operation)),
			"resource", r.Resource.Resource, "name", r.Name, "decision", decision, "error", err)
		if decision == "error" {
			// A failure to validate is no verdict. The webhook's failurePolicy says what follows from it.
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: envelope.TypeMeta, Response: response})
	}
}

// objects decodes the old and the new object. An object that the operation does not have is nil.
func objects[T any](r *review) (old, next *T, err error) {
	if r.Operation != admissionv1.Create {
		if old, err = decode[T](r.OldObject); err != nil {
			return nil, nil, err
		}
	}
	if r.Operation != admissionv1.Delete {
		next, err = decode[T](r.Object)
	}
	return old, next, err
}

// objectToMutate decodes the new object alone, under a lower limit, since a mutation takes more memory. Past that limit
// a create is refused. An update gets nil, and is admitted as it is, so that a stored object can still be changed.
func objectToMutate[T any](r *review) (*T, error) {
	err := codec.CheckSize(r.Object.Raw, codec.MaxTokens)
	switch {
	case err == nil:
		return decode[T](r.Object)
	case r.Operation == admissionv1.Update:
		return nil, nil
	}
	return nil, err
}

func decode[T any](raw runtime.RawExtension) (*T, error) {
	if err := codec.CheckSize(raw.Raw, maxTokens); err != nil {
		return nil, err
	}
	object := new(T)
	if err := utiljson.Unmarshal(raw.Raw, object); err != nil {
		return nil, apierrors.NewBadRequest("cannot read the object under review: " + err.Error())
	}
	return object, nil
}
