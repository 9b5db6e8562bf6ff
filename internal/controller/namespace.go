package controller

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenantgate/tenantgate/internal/access"
	"github.com/tenantgate/tenantgate/internal/policy"
)

const managedLabel = "tenantgate.io/managed"

func (t *term) reconcileNamespace(ctx context.Context, snapshot *access.Snapshot, name string) error {
	namespace, err := t.informers.Core().V1().Namespaces().Lister().Get(name)
	if err != nil {
		return nil //nolint:nilerr // It is gone, and its RoleBindings with it.
	}
	mutated := namespace.DeepCopy()
	policy.MutateNamespace(snapshot, mutated)
	err = t.confirmNewOwners(ctx, namespace.OwnerReferences, mutated.OwnerReferences)
	if err == nil && !equality.Semantic.DeepEqual(namespace, mutated) {
		_, err = t.Clients.Typed.CoreV1().Namespaces().Update(ctx, mutated, metav1.UpdateOptions{})
	}
	// Without the mutating webhook a new namespace has no node selector yet, and nobody may use it until it has.
	open := namespace.DeletionTimestamp == nil && (err == nil || maps.Equal(namespace.Annotations, mutated.Annotations))
	return errors.Join(err, t.reconcileBindings(ctx, name, snapshot.Tenant(namespace.Labels[access.TenantLabel]), open))
}

// confirmNewOwners asks the API server before an owner reference is added. The snapshot may not yet show a delete with
// --cascade=orphan, and putting back a reference that it took off would delete the namespace.
func (r *Reconciler) confirmNewOwners(ctx context.Context, old, next []metav1.OwnerReference) error {
	for _, owner := range next {
		if slices.ContainsFunc(old, func(had metav1.OwnerReference) bool { return had.UID == owner.UID }) {
			continue
		}
		tenant, err := r.Clients.Metadata.Resource(access.Tenants).Get(ctx, owner.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if tenant.DeletionTimestamp != nil || tenant.UID != owner.UID {
			return fmt.Errorf("the Tenant %q is being deleted or has been replaced", owner.Name)
		}
	}
	return nil
}

// bindingName ends in a checksum of the rest. We know our RoleBindings by that, since a label can be taken off
// one of ours or copied onto another.
func bindingName(stem string) string {
	digest := sha256.Sum256([]byte(stem))
	return fmt.Sprintf("%s:%x", stem, digest[:3])
}

func isOurs(name string) bool {
	return strings.HasPrefix(name, "tenantgate:") && name == bindingName(name[:strings.LastIndex(name, ":")])
}

func clusterRole(name string) rbacv1.RoleRef {
	return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name}
}

// desiredBindings returns one RoleBinding for each of the owners' roles, and one for each additional role.
func desiredBindings(namespace string, tenant *access.Tenant) map[string]*rbacv1.RoleBinding {
	desired := map[string]*rbacv1.RoleBinding{}
	if tenant == nil || tenant.Err != nil {
		return desired
	}
	bind := func(prefix, role string, subjects ...rbacv1.Subject) *rbacv1.RoleBinding {
		name := bindingName(prefix + ":" + role)
		if desired[name] == nil {
			desired[name] = &rbacv1.RoleBinding{RoleRef: clusterRole(role), ObjectMeta: metav1.ObjectMeta{
				Namespace: namespace, Name: name, Labels: map[string]string{managedLabel: "true"}, Annotations: map[string]string{},
			}}
		}
		for _, subject := range subjects {
			// The API server fills this in, and the two must compare equal.
			if subject.APIGroup == "" && subject.Kind != rbacv1.ServiceAccountKind {
				subject.APIGroup = rbacv1.GroupName
			}
			if !slices.Contains(desired[name].Subjects, subject) {
				desired[name].Subjects = append(desired[name].Subjects, subject)
			}
		}
		return desired[name]
	}
	for _, owner := range tenant.Owners {
		for _, role := range owner.ClusterRoles {
			bind(access.OwnersBinding, role, owner.RBAC())
		}
	}
	for _, additional := range tenant.Spec.RoleBindings() {
		binding := bind("tenantgate:additional", additional.ClusterRoleName, additional.Subjects...)
		maps.Copy(binding.Labels, additional.Labels)
		maps.Copy(binding.Annotations, additional.Annotations)
	}
	return desired
}

// reconcileBindings creates none unless the namespace is open.
func (t *term) reconcileBindings(ctx context.Context, namespace string, tenant *access.Tenant, open bool) error {
	existing, err := t.informers.Rbac().V1().RoleBindings().Lister().RoleBindings(namespace).List(labels.Everything())
	client, desired := t.Clients.Typed.RbacV1().RoleBindings(namespace), desiredBindings(namespace, tenant)
	// One binding that the API server refuses must not hold up the others, least of all their withdrawal.
	failures := []error{err}
	for _, binding := range existing {
		want := desired[binding.Name]
		switch {
		case !isOurs(binding.Name):
			continue
		case want == nil || want.RoleRef != binding.RoleRef || binding.DeletionTimestamp != nil:
			failures = append(failures, t.withdraw(ctx, binding))
			continue
		}
		delete(desired, binding.Name)
		// Keys that others add, such as a backup tool's, stay.
		repaired := binding.DeepCopy()
		repaired.Subjects = want.Subjects
		repaired.Labels, repaired.Annotations = labels.Merge(binding.Labels, want.Labels), labels.Merge(binding.Annotations, want.Annotations)
		if !equality.Semantic.DeepEqual(binding, repaired) {
			_, err := client.Update(ctx, repaired, metav1.UpdateOptions{})
			if apierrors.IsInvalid(err) {
				// As it stands it may name someone who is no longer to have the role.
				err = errors.Join(err, t.withdraw(ctx, binding))
			}
			failures = append(failures, err)
		}
	}
	if open {
		for _, binding := range desired {
			_, err := client.Create(ctx, binding, metav1.CreateOptions{})
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

// withdraw takes finalizers off first. A namespace's admin can add one, and RBAC honours a binding that is being deleted.
func (t *term) withdraw(ctx context.Context, binding *rbacv1.RoleBinding) (err error) {
	client := t.Clients.Typed.RbacV1().RoleBindings(binding.Namespace)
	if len(binding.Finalizers) > 0 {
		// RBAC lets an update through without the right to bind when it changes nothing else.
		freed := binding.DeepCopy()
		freed.Finalizers = nil
		_, err = client.Update(ctx, freed, metav1.UpdateOptions{})
	}
	if err == nil {
		err = client.Delete(ctx, binding.Name, *metav1.NewPreconditionDeleteOptions(string(binding.UID)))
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
