package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantgate/tenantgate/internal/access"
	"github.com/tenantgate/tenantgate/internal/policy"
)

// attach labels an owner's new namespace, mutates any that is changing tenants, and puts back what a tenant removes of ours.
func (s *server) attach(ctx context.Context, r *review) error {
	old, next, err := objects[corev1.Namespace](r)
	if err != nil || next == nil {
		return err
	}
	mutated := next.DeepCopy()
	if old == nil {
		err = s.chooseTenant(ctx, r, mutated)
	} else {
		err = s.restore(ctx, r, old, mutated)
	}
	if old == nil || old.Labels[access.TenantLabel] != mutated.Labels[access.TenantLabel] {
		policy.MutateNamespace(r.caller.Snapshot, mutated)
	}
	if err != nil || equality.Semantic.DeepEqual(next, mutated) {
		return err
	}
	r.patch, err = json.Marshal([]metadataPatch{{Op: "replace", Path: "/metadata", Value: mutated.ObjectMeta}})
	return err
}

// chooseTenant does not refuse for want of a tenant: another mutating webhook may still set the label.
func (s *server) chooseTenant(ctx context.Context, r *review, namespace *corev1.Namespace) error {
	restricted, err := s.Authorizer.Restricted(ctx, r.caller)
	tenant, _ := policy.ChooseTenant(r.caller, namespace)
	if err != nil || !restricted || tenant == nil {
		return err
	}
	metav1.SetMetaDataLabel(&namespace.ObjectMeta, access.TenantLabel, tenant.Name)
	// The policy comes before the validating webhook. It would refuse this too, but can tell neither why nor that the name is taken.
	if err := policy.ValidateResidents(r.caller.Snapshot, namespace.Name, tenant); err != nil {
		return cmp.Or(s.taken(ctx, namespace.Name), err)
	}
	return nil
}

// taken gives the answer after which Helm, which creates its namespace on every install, carries on.
func (s *server) taken(ctx context.Context, name string) error {
	if s.Live.Exists(ctx, name) {
		return apierrors.NewAlreadyExists(access.Namespaces.GroupResource(), name)
	}
	return nil
}

func (s *server) restore(ctx context.Context, r *review, old, next *corev1.Namespace) error {
	whole := next.DeepCopy()
	restored := policy.Restore(old, whole)
	if len(restored) == 0 {
		return nil
	}
	confinement, err := s.confinement(ctx, r, old)
	// The warning would tell a stranger of the namespace's keys.
	if err == nil && confinement != policy.Unconfined && confinement.Reaches(r.caller, old) {
		*next = *whole
		r.warnings = append(r.warnings, "tenantgate kept what only an administrator can remove: "+strings.Join(restored, ", "))
	}
	return err
}

func (s *server) confinement(ctx context.Context, r *review, old *corev1.Namespace) (policy.Confinement, error) {
	return s.Authorizer.Confinement(ctx, r.caller, policy.Request{
		Verb: strings.ToLower(string(r.Operation)), GroupVersionResource: access.Namespaces, Subresource: r.SubResource, Name: r.Name,
	}, old)
}

type metadataPatch struct {
	Op    string            `json:"op"`
	Path  string            `json:"path"`
	Value metav1.ObjectMeta `json:"value"`
}

// namespace validates the final object, so it does not matter who set the tenant label or when.
func (s *server) namespace(ctx context.Context, r *review) error {
	old, next, err := objects[corev1.Namespace](r)
	if err != nil {
		return err
	}
	subject := old
	if old != nil && next != nil && old.Labels[access.TenantLabel] == "" {
		// A former tenant's RoleBindings must not be enough to attach it.
		subject = next
	}
	confinement, err := s.confinement(ctx, r, subject)
	switch {
	case err != nil:
		return err
	case confinement == policy.Unconfined:
		r.warnOfMissingTenant(old, next)
		return nil
	case old != nil:
		return s.Namespaces.ValidateUpdate(r.caller, confinement, old, next)
	}
	if err := s.taken(ctx, next.Name); err != nil {
		return err
	}
	tenant, err := s.Namespaces.ValidateCreate(r.caller, next)
	if err != nil {
		return err
	}
	return s.Quota.Reserve(ctx, tenant, next.Name, r.dryRun())
}

func (r *review) warnOfMissingTenant(old, next *corev1.Namespace) {
	if next == nil {
		return
	}
	name := next.Labels[access.TenantLabel]
	if name != "" && r.caller.Snapshot.Tenant(name) == nil && (old == nil || old.Labels[access.TenantLabel] != name) {
		r.warnings = append(r.warnings, fmt.Sprintf("there is no Tenant %q yet; the namespace joins it when there is", name))
	}
}

func (s *server) cordon(ctx context.Context, r *review) error {
	if restricted, err := s.Authorizer.Restricted(ctx, r.caller); !restricted || err != nil {
		return err
	}
	resource := schema.GroupResource{Group: r.Resource.Group, Resource: r.Resource.Resource}
	return policy.ValidateCordon(r.caller.Snapshot.TenantOf(r.Namespace), resource, r.Name)
}
