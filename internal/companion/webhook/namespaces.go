package webhook

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/authz"
	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/guard"
)

// namespace validates the final object, so it does not matter who set the tenant label or when.
func (s *server) namespace(ctx context.Context, r *review) error {
	old, next, err := objects[corev1.Namespace](r)
	if err != nil {
		return err
	}
	confinement, err := s.confinement(ctx, r, subjectOf(old, next))
	if err != nil {
		return err
	}
	if confinement == guard.Unconfined {
		r.warnOfMissingTenant(old, next)
		return nil
	}
	rules := s.Namespaces
	if old != nil {
		return rules.ValidateUpdate(r.caller, confinement, old, next)
	}
	if err := s.taken(ctx, next.Name); err != nil {
		return err
	}
	rules.PodSecurity = s.PodSecurity(ctx)
	tenant, err := rules.ValidateCreate(r.caller, next)
	if err != nil || tenant.Spec.NamespaceOptions.Quota == nil {
		return err
	}
	release, err := s.listing.Acquire(ctx, tenant.Name)
	if err != nil {
		return err
	}
	defer release()
	// This count misses the creates that run beside this one. The controller gives no rights in those that do not fit.
	counted, waiting, err := s.Live.Count(ctx, tenant.Name)
	if err != nil {
		return err
	}
	return guard.ValidateQuota(tenant, next.Name, counted+waiting)
}

// subjectOf returns the namespace by which a write is confined, which is nil for a create. For one that is being
// attached it is the new object, so that a RoleBinding inside a namespace is never enough to attach it.
func subjectOf(old, next *corev1.Namespace) *corev1.Namespace {
	if old != nil && next != nil && old.Labels[apis.TenantLabel] == "" && next.Labels[apis.TenantLabel] != "" {
		return next
	}
	return old
}

func (s *server) confinement(ctx context.Context, r *review, namespace *corev1.Namespace) (guard.Confinement, error) {
	return decision.ConfinementOf(ctx, s.Authorizer, r.caller, r.write(), namespace)
}

// write returns the request under review, with its operation as the verb.
func (r *review) write() authz.Request {
	return authz.Request{
		Verb:                 strings.ToLower(string(r.Operation)),
		GroupVersionResource: schema.GroupVersionResource(r.Resource),
		Subresource:          r.SubResource,
		Name:                 r.Name,
	}
}

// taken gives the answer after which Helm, which creates its namespace on every install, carries on.
func (s *server) taken(ctx context.Context, name string) error {
	if _, err := s.Live.Get(ctx, name); err == nil {
		return apierrors.NewAlreadyExists(apis.Namespaces.GroupResource(), name)
	}
	return nil
}

func (r *review) warnOfMissingTenant(old, next *corev1.Namespace) {
	if next == nil {
		return
	}
	name := next.Labels[apis.TenantLabel]
	if name != "" && r.caller.Snapshot.Tenant(name) == nil && (old == nil || old.Labels[apis.TenantLabel] != name) {
		r.warnings = append(r.warnings,
			fmt.Sprintf("there is no Tenant %q yet; the namespace joins it when there is", name))
	}
}

func (s *server) cordon(ctx context.Context, r *review) error {
	if bound, err := decision.BoundByCordon(ctx, s.Authorizer, r.caller, r.write()); !bound {
		return err
	}
	return guard.ValidateCordon(r.caller.Snapshot.TenantOf(r.Namespace), r.write().GroupResource(), r.Name)
}
