package webhook

import (
	"cmp"
	"context"
	"errors"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/apis/v1beta1"
	"github.com/tenantgate/tenantgate/internal/guard"
)

// limits refuses a RoleBinding or ProxySetting that is too large, by itself or together with its tenant's others.
// It reserves nothing, so concurrent writes can take a tenant past a limit. The snapshot then grants nothing by them.
func (s *server) limits(_ context.Context, r *review) error {
	if r.Operation != admissionv1.Create && r.Operation != admissionv1.Update {
		return nil
	}
	resource := schema.GroupResource{Group: r.Resource.Group, Resource: r.Resource.Resource}
	var refusal string
	switch resource {
	case rbacv1.Resource("rolebindings"):
		old, next, err := objects[rbacv1.RoleBinding](r)
		if err != nil {
			return err
		}
		refusal = r.caller.Snapshot.BindingRefusal(r.Namespace, old, next)
	case apis.ProxySettings.GroupResource():
		old, next, err := objects[unstructured.Unstructured](r)
		if err != nil {
			return err
		}
		refusal = r.caller.Snapshot.SettingRefusal(r.Namespace, old, next)
		if refusal == "" {
			refusal = guard.MetadataSizeRefusal(cmp.Or(old, &unstructured.Unstructured{}), next)
		}
		if refusal == "" && asksForWrites(next) {
			r.warnings = append(r.warnings,
				"a ProxySetting passes on reads only, so Update and Delete have no effect. An administrator can give them to an owner in the Tenant")
		}
	}
	if refusal != "" {
		return apierrors.NewForbidden(resource, r.Name, errors.New(refusal))
	}
	return nil
}

func asksForWrites(object *unstructured.Unstructured) bool {
	// What does not decode is reported in the object's conditions.
	setting, _ := apis.Decode[v1beta1.ProxySetting](object)
	for _, subject := range setting.Spec.Subjects {
		for _, grant := range subject.ProxySettings {
			if slices.Contains(grant.Operations, apis.Update) || slices.Contains(grant.Operations, apis.Delete) {
				return true
			}
		}
	}
	return false
}
