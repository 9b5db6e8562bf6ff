package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/tenancy"
)

// An owner can have written a RoleBinding for themselves. So a namespace's record keeps a former owner until the
// bindings there have been looked at, and that work is taken up again after a failure or a change of leader.

// formerOwners returns the subjects that a namespace records as owners, and that own its tenant no longer.
func formerOwners(namespace *corev1.Namespace, tenant *tenancy.Tenant) sets.Set[string] {
	last := tenancy.AttachmentOf(namespace)
	if last == nil {
		return nil
	}
	return sets.New(last.Owners...).Delete(tenancy.NewAttachment(tenant).Owners...)
}

// recordOwners notes a tenant's present owners on one of its namespaces.
func recordOwners(namespace *corev1.Namespace, tenant *tenancy.Tenant) {
	next := tenancy.NewAttachment(tenant)
	if last := tenancy.AttachmentOf(namespace); last != nil {
		next.FormerSettings = last.FormerSettings
		next.GuardedBy = last.GuardedBy
	}
	next.WriteTo(&namespace.ObjectMeta)
}

// removedUsers returns the people whom an edit has taken out of a live Tenant altogether. Only they are sure to be
// meant: a group or a service account may have other business in the namespace.
func removedUsers(last *tenancy.Attachment, tenant *tenancy.Tenant) sets.Set[tenancy.Subject] {
	removed := sets.New[tenancy.Subject]()
	for _, name := range last.Users {
		user := tenancy.Subject{Name: name}
		if last.UID == tenant.UID && tenant.DeletionTimestamp == nil && !tenant.Names(user) {
			removed.Insert(user)
		}
	}
	return removed
}

// offboard takes removed users out of a namespace's RoleBindings and ProxySettings. It is done only once it finds them
// in none, not even in ours, by which they could write another. Then it reports where other former owners are still
// named, and renews the record.
func (r *namespaceReconciler) offboard(
	ctx context.Context, namespace *corev1.Namespace, tenant *tenancy.Tenant,
) (requeueAfter time.Duration, err error) {
	// The record may be newer than the snapshot, and then names an owner who has just been added.
	current, err := r.live.Clients.Metadata.Resource(apis.Tenants).Get(ctx, tenant.Name, metav1.GetOptions{})
	if err != nil || current.UID != tenant.UID || current.Generation != tenant.Generation {
		return 0, err
	}
	// The cache may not show yet that this work is done, and the tenant may have bound the user again since.
	live, err := r.live.Get(ctx, namespace.Name)
	if err != nil || live.ResourceVersion != namespace.ResourceVersion {
		return 0, err
	}
	former := formerOwners(namespace, tenant)
	removed := removedUsers(tenancy.AttachmentOf(namespace), tenant)
	done := true
	var failures []error
	var reports []string
	visit := func(kind, name string, subjects []tenancy.Subject, remove func() error) {
		object := fmt.Sprintf("%s %s/%.253s", kind, namespace.Name, name)
		users := describe(subjects, removed.Has)
		owners := describe(subjects, func(s tenancy.Subject) bool { return former.Has(s.String()) })
		if users != "" {
			done = false
			if err := remove(); err != nil {
				failures = append(failures, err)
				return
			}
			r.record(ctx, tenant, corev1.EventTypeNormal, "FormerOwnerRemoved",
				fmt.Sprintf("Took %s out of %s", users, object))
		} else if owners != "" {
			const format = "%s still names %s, no longer an owner. Remove that if it is not meant to stay"
			reports = append(reports, fmt.Sprintf(format, object, owners))
		}
	}
	bindingsErr := r.live.eachBinding(ctx, namespace.Name, func(binding *rbacv1.RoleBinding) {
		subjects := subjectsOfBinding(binding)
		if apis.IsManagedName(binding.Name) {
			// reconcileBindings sees to these.
			done = done && !slices.ContainsFunc(subjects, removed.Has)
			return
		}
		visit("RoleBinding", binding.Name, subjects, func() error { return r.removeFromBinding(ctx, binding, removed) })
	})
	settingsErr := r.live.eachSetting(ctx, namespace.Name, func(setting *unstructured.Unstructured) {
		visit("ProxySetting", setting.GetName(), subjectsOfSetting(setting), func() error {
			return r.removeFromSetting(ctx, setting, removed)
		})
	})
	if err := errors.Join(append(failures, bindingsErr, settingsErr)...); err != nil || !done {
		return cacheDelay, err
	}
	recorded := namespace.DeepCopy()
	recordOwners(recorded, tenant)
	if err := r.updateNamespace(ctx, namespace, recorded); err != nil {
		return 0, err
	}
	for _, report := range reports {
		r.record(ctx, tenant, corev1.EventTypeWarning, "FormerOwnerKeepsAccess", report)
	}
	return 0, nil
}

// describe names the subjects that meet a condition, each once.
func describe(subjects []tenancy.Subject, condition func(tenancy.Subject) bool) string {
	names := sets.New[string]()
	for _, subject := range subjects {
		if condition(subject) {
			names.Insert(subject.String())
		}
	}
	return strings.Join(sets.List(names), ", ")
}

// without returns the entries of a list whose subjects are not removed. The two lists are in the same order.
func without[Entry any](entries []Entry, subjects []tenancy.Subject, removed sets.Set[tenancy.Subject]) []Entry {
	kept := []Entry{}
	for i, entry := range entries {
		if i >= len(subjects) || !removed.Has(subjects[i]) {
			kept = append(kept, entry)
		}
	}
	return kept
}

func (r *namespaceReconciler) removeFromBinding(
	ctx context.Context, binding *rbacv1.RoleBinding, removed sets.Set[tenancy.Subject],
) error {
	binding.Subjects = without(binding.Subjects, subjectsOfBinding(binding), removed)
	_, err := r.live.Clients.Typed.RbacV1().RoleBindings(binding.Namespace).Update(ctx, binding, metav1.UpdateOptions{})
	return err
}

func (r *namespaceReconciler) removeFromSetting(
	ctx context.Context, setting *unstructured.Unstructured, removed sets.Set[tenancy.Subject],
) error {
	entries, _, err := unstructured.NestedSlice(setting.Object, "spec", "subjects")
	if err != nil {
		return err
	}
	kept := without(entries, subjectsOfSetting(setting), removed)
	if err := unstructured.SetNestedSlice(setting.Object, kept, "spec", "subjects"); err != nil {
		return err
	}
	_, err = r.live.Clients.Dynamic.Resource(apis.ProxySettings).Namespace(setting.GetNamespace()).Update(ctx, setting,
		metav1.UpdateOptions{})
	return err
}

// record writes an Event about a Tenant. The library's recorder would merge and drop similar ones, and each of these is
// the only trace of a change.
func (r *namespaceReconciler) record(ctx context.Context, tenant *tenancy.Tenant, eventType, reason, message string) {
	slog.Info(message, "tenant", tenant.Name, "reason", reason)
	now := metav1.Now()
	_, err := r.live.Clients.Typed.CoreV1().Events(metav1.NamespaceDefault).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: tenant.Name + "-"},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: apis.Tenants.GroupVersion().String(), Kind: "Tenant", Name: tenant.Name, UID: tenant.UID,
		},
		Type: eventType, Reason: reason, Message: message,
		Source: corev1.EventSource{Component: "tenantgate"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	if err != nil {
		slog.Warn("cannot write an Event", "tenant", tenant.Name, "error", err)
	}
}
