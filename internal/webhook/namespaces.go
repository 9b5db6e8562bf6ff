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

	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/tenancy"
)

// attach labels an owner's new namespace, conforms any that is changing tenants, and puts back what a tenant removes of ours.
func (s *server) attach(ctx context.Context, r *review) error {
	old, next, err := objects[corev1.Namespace](r)
	if err != nil || next == nil {
		return err
	}
	conformed := next.DeepCopy()
	if old == nil {
		err = s.chooseTenant(ctx, r, conformed)
	} else {
		err = s.restore(ctx, r, old, conformed)
	}
	if old == nil || old.Labels[tenancy.TenantLabel] != conformed.Labels[tenancy.TenantLabel] {
		filters.Conform(r.caller.Snapshot, conformed)
	}
	if err != nil || equality.Semantic.DeepEqual(next, conformed) {
		return err
	}
	r.patch, err = json.Marshal([]metadataPatch{{Op: "replace", Path: "/metadata", Value: conformed.ObjectMeta}})
	return err
}

// chooseTenant does not refuse for want of a tenant: another mutating webhook may still set the label.
func (s *server) chooseTenant(ctx context.Context, r *review, namespace *corev1.Namespace) error {
	restricted, err := s.Reviewer.Restricted(ctx, r.caller)
	tenant, _ := filters.ChooseTenant(r.caller, namespace)
	if err != nil || !restricted || tenant == nil {
		return err
	}
	metav1.SetMetaDataLabel(&namespace.ObjectMeta, tenancy.TenantLabel, tenant.Name)
	// The policy comes before the validating webhook. It would refuse this too, but can tell neither why nor that the name is taken.
	if err := filters.JudgeResidents(r.caller.Snapshot, namespace.Name, tenant); err != nil {
		return cmp.Or(s.taken(ctx, namespace.Name), err)
	}
	return nil
}

// taken gives the answer after which Helm, which creates its namespace on every install, carries on.
func (s *server) taken(ctx context.Context, name string) error {
	if s.Live.Exists(ctx, name) {
		return apierrors.NewAlreadyExists(tenancy.Namespaces.GroupResource(), name)
	}
	return nil
}

func (s *server) restore(ctx context.Context, r *review, old, next *corev1.Namespace) error {
	whole := next.DeepCopy()
	restored := filters.Restore(old, whole)
	if len(restored) == 0 {
		return nil
	}
	confinement, err := s.confinement(ctx, r, old)
	// The warning would tell a stranger of the namespace's keys.
	if err == nil && confinement != filters.Unconfined && confinement.Reaches(r.caller, old) {
		*next = *whole
		r.warnings = append(r.warnings, "tenantgate kept what only an administrator can remove: "+strings.Join(restored, ", "))
	}
	return err
}

func (s *server) confinement(ctx context.Context, r *review, old *corev1.Namespace) (filters.Confinement, error) {
	return s.Reviewer.Confinement(ctx, r.caller, filters.Request{
		Verb: strings.ToLower(string(r.Operation)), GroupVersionResource: tenancy.Namespaces, Subresource: r.SubResource, Name: r.Name,
	}, old)
}

type metadataPatch struct {
	Op    string            `json:"op"`
	Path  string            `json:"path"`
	Value metav1.ObjectMeta `json:"value"`
}

// namespace judges the final object, so it does not matter who set the tenant label or when.
func (s *server) namespace(ctx context.Context, r *review) error {
	old, next, err := objects[corev1.Namespace](r)
	if err != nil {
		return err
	}
	confinement, err := s.confinement(ctx, r, old)
	switch {
	case err != nil:
		return err
	case confinement == filters.Unconfined:
		r.warnOfMissingTenant(old, next)
		return nil
	case old != nil:
		return s.Namespaces.JudgeChange(r.caller, confinement, old, next)
	}
	if err := s.taken(ctx, next.Name); err != nil {
		return err
	}
	tenant, err := s.Namespaces.JudgeCreate(r.caller, next)
	if err != nil {
		return err
	}
	return s.Quota.Reserve(ctx, tenant, next.Name, r.dryRun())
}

func (r *review) warnOfMissingTenant(old, next *corev1.Namespace) {
	if next == nil {
		return
	}
	name := next.Labels[tenancy.TenantLabel]
	if name != "" && r.caller.Snapshot.Tenant(name) == nil && (old == nil || old.Labels[tenancy.TenantLabel] != name) {
		r.warnings = append(r.warnings, fmt.Sprintf("there is no Tenant %q yet; the namespace joins it when there is", name))
	}
}

func (s *server) cordon(ctx context.Context, r *review) error {
	if restricted, err := s.Reviewer.Restricted(ctx, r.caller); !restricted || err != nil {
		return err
	}
	resource := schema.GroupResource{Group: r.Resource.Group, Resource: r.Resource.Resource}
	return filters.JudgeCordon(r.caller.Snapshot.TenantOf(r.Namespace), resource, r.Name)
}
