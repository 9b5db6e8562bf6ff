package installcheck

import (
	"context"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/pager"
	psa "k8s.io/pod-security-admission/api"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/guard"
	"github.com/tenantgate/tenantgate/internal/probe"
	"github.com/tenantgate/tenantgate/tenancy"
)

// workloads checks what tenants can run. Standalone, it names the objects that our rules would not admit again.
// In the other modes those rules are someone else's, so it names the namespaces that admit privileged pods.
func (c *checker) workloads(ctx context.Context, plainBindings []rbacv1.RoleBinding) error {
	if !c.snapshot.Options().Standalone {
		for _, namespace := range c.tenantsNamespaces(plainBindings) {
			c.privilegedPods(ctx, namespace)
		}
		return nil
	}
	namespaces := map[string]*corev1.Namespace{}
	for _, object := range c.known.OfKind("Namespace") {
		if namespace, _ := apis.Decode[corev1.Namespace](object); namespace.Labels[apis.TenantLabel] != "" {
			c.exemption(ctx, namespace)
			// Before an upgrade, the namespace lacks what the companion is about to give it.
			lastDefault := psa.Level(namespace.Annotations[guard.DefaultLevelAnnotation])
			guard.MutateNamespace(c.snapshot, namespace)
			guard.FurnishNamespace(c.snapshot, namespace, lastDefault)
			namespaces[namespace.Name] = namespace
		}
	}
	if err := c.podsAndWorkloads(ctx, namespaces); err != nil {
		return err
	}
	c.restrictedObjects(ctx)
	c.chargeObjectCounts(ctx)
	c.quotas()
	return nil
}

// eachObject calls a function for all objects of a resource, if the cluster serves it.
func (c *checker) eachObject(
	ctx context.Context, resource schema.GroupVersionResource, check func(*unstructured.Unstructured) error,
) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return c.cluster.Dynamic.Resource(resource).List(ctx, options)
	})
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		object, _ := item.(*unstructured.Unstructured)
		if err := check(object); err != nil {
			c.report.About(object).Skip("cannot tell whether it would be admitted again: %v", err)
		}
		return nil
	})
	if err != nil && !apierrors.IsNotFound(err) {
		c.report.At("Tenant", "").Skip("cannot tell whether the tenants' %s would be admitted again: %v",
			resource.Resource, err)
	}
}

// exemption reports a namespace in which the API server ignores the Pod Security label.
func (c *checker) exemption(ctx context.Context, namespace *corev1.Namespace) {
	if level := psa.Level(namespace.Labels[psa.EnforceLevelLabel]); level == "" || level == psa.LevelPrivileged {
		return
	}
	at := c.report.At("Namespace", namespace.Name).Child("metadata.labels[" + psa.EnforceLevelLabel + "]")
	if verdict, err := probe.PodSecurity(ctx, c.cluster.Typed, namespace.Name, probe.PrivilegedPod()); err != nil {
		at.Skip("cannot tell whether it is enforced, which takes %v", err)
	} else if verdict == probe.Admitted {
		at.Find("the API server admits privileged pods despite it, as it does for a name that it exempts. Take the namespace from the tenant, or remove the exemption")
	}
}

// tenantsNamespaces returns the namespaces that are labelled for a tenant. Where there is no Tenant, as on plain RBAC,
// it returns the namespaces in which a RoleBinding names a person or a group of people.
func (c *checker) tenantsNamespaces(plainBindings []rbacv1.RoleBinding) []string {
	names := sets.New[string]()
	for _, tenant := range c.snapshot.AllTenants() {
		names.Insert(c.snapshot.NamespacesOf(tenant.Name)...)
	}
	isPeople := func(subject rbacv1.Subject) bool {
		return subject.Kind != rbacv1.ServiceAccountKind && !strings.HasPrefix(subject.Name, "system:") &&
			!tenancy.IsPlatform(subject.Name)
	}
	for _, binding := range plainBindings {
		if slices.ContainsFunc(binding.Subjects, isPeople) {
			names.Insert(binding.Namespace)
		}
	}
	return sets.List(names)
}

// privilegedPods makes a dry run of a pod that could read its node's files, so that a policy engine's refusal counts
// like Pod Security's.
func (c *checker) privilegedPods(ctx context.Context, namespace string) {
	_, err := c.cluster.Typed.CoreV1().Pods(namespace).Create(ctx, probe.PrivilegedPod(),
		metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	at := c.report.At("Namespace", namespace).Child("metadata.labels[" + psa.EnforceLevelLabel + "]")
	if err == nil {
		at.Warn("it admits privileged pods, with which a tenant can take over a node and read the proxy's token. Run: kubectl label --overwrite namespace %s %s=%s",
			namespace, psa.EnforceLevelLabel, psa.LevelBaseline)
	} else if !refusedByAdmission.MatchString(err.Error()) {
		at.Skip("cannot tell whether it admits privileged pods, which takes a dry-run create of a Pod: %v", err)
	}
}

var refusedByAdmission = regexp.MustCompile(
	`violates PodSecurity|denied (the )?request|security context constraint|is being terminated`)
