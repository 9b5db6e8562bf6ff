// Package fake is the small cluster that the unit tests of the rules share. In its terms they read as the access model.
//
//   - Ann owns the tenant a, with the namespaces a-1 and a-2 and the pool a, whose nodes she may update and delete.
//   - Ben owns b, with b-1 and the pool b. Tess owns both, and Cat owns c, which is cordoned.
//   - Una is in the configuration's users, and owns nothing.
//   - Max is a member of a-1, where he may read pods and edit the namespace.
//   - Fay has a RoleBinding in free, a namespace of no tenant.
//   - Robot is a service account of a-1, and Olga an operator who may read and write nodes and namespaces everywhere.
//   - Root may do everything, and Pat is in the configuration's administrators.
package fake

import (
	"context"
	"regexp"
	"strings"
	"sync/atomic"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/authentication/user"
	fakediscovery "k8s.io/client-go/discovery/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/discovery"
	"github.com/tenantgate/tenantgate/tenancy"
)

const manifests = `
{kind: CapsuleConfiguration, metadata: {name: default}, spec: {administrators: [{kind: User, name: pat}], userNames: [una], protectedNamespaceRegex: -reserved$,
  nodeMetadata: {forbiddenLabels: {denied: [billing]}}}}
---
{kind: Tenant, metadata: {name: a, uid: uid-a}, spec: {nodeSelector: {pool: a}, storageClasses: {allowed: [fast]}, namespaceOptions: {forbiddenLabels: {denied: [tier]}},
  owners: [{kind: User, name: ann, proxySettings: [{kind: Nodes, operations: [List, Update, Delete]}]}, {kind: User, name: tess}]}}
---
{kind: Tenant, metadata: {name: b, uid: uid-b, annotations: {tenantgate.io/delete-with-tenant: "true"}},
  spec: {nodeSelector: {pool: b}, forceTenantPrefix: true, owners: [{kind: User, name: ben}, {kind: User, name: tess}]}}
---
{kind: Tenant, metadata: {name: c, uid: uid-c, finalizers: [controller.projectcapsule.dev/finalize]}, spec: {cordoned: true, owners: [{kind: User, name: cat}]}}
---
{kind: Namespace, metadata: {name: a-1, labels: {capsule.clastix.io/tenant: a}}}
---
{kind: Namespace, metadata: {name: a-2, labels: {capsule.clastix.io/tenant: a}}}
---
{kind: Namespace, metadata: {name: b-1, labels: {capsule.clastix.io/tenant: b}}}
---
{kind: Namespace, metadata: {name: c-1, labels: {capsule.clastix.io/tenant: c}}}
---
{kind: Namespace, metadata: {name: free}}
---
{kind: RoleBinding, metadata: {namespace: a-1, name: max}, subjects: [{kind: User, name: max}, {kind: Group, name: "system:authenticated"}]}
---
{kind: RoleBinding, metadata: {namespace: free, name: fay}, subjects: [{kind: User, name: fay}]}
---
{kind: ClusterRoleBinding, metadata: {name: deployer}, subjects: [{kind: ServiceAccount, namespace: delivery, name: deployer}]}
`

// rights are each user's own, as patterns of "verb resource namespace".
var rights = map[string]string{
	"ann":  `\w+ (pods|secrets) a-.|(create|patch) namespaces .*|provision tenancy `,
	"ben":  `\w+ pods b-1|list (nodes|storageclasses) `,
	"max":  `(list|watch) pods a-1|patch namespaces a-1`,
	"fay":  `list pods free`,
	"olga": `\w+ (nodes|namespaces) .*`,
	"root": `.*`,
}

// Robot is a service account of a tenant's namespace.
const Robot = "system:serviceaccount:a-1:robot"

// User returns an authenticated user of that name.
func User(name string) user.Info {
	return &user.DefaultInfo{Name: name, Groups: []string{user.AllAuthenticated}}
}

// Snapshot returns a snapshot of the cluster, standalone.
func Snapshot() *tenancy.Snapshot {
	return SnapshotWith(tenancy.Options{Standalone: true})
}

// SnapshotWith returns a snapshot of the cluster under other options.
func SnapshotWith(options tenancy.Options) *tenancy.Snapshot {
	snapshot := tenancy.NewSnapshot(options)
	for manifest := range strings.SplitSeq(manifests, "\n---\n") {
		object := &unstructured.Unstructured{Object: *Decode[map[string]any](manifest)}
		switch object.GetKind() {
		case "Namespace":
			object.SetAPIVersion("v1")
		case "RoleBinding", "ClusterRoleBinding":
			object.SetAPIVersion(rbacv1.SchemeGroupVersion.String())
		default:
			object.SetAPIVersion(apis.Tenants.GroupVersion().String())
		}
		snapshot = snapshot.With(object)
	}
	return snapshot
}

// Decode reads YAML that a test has written.
func Decode[T any](text string) *T {
	value := new(T)
	if err := yaml.Unmarshal([]byte(text), value); err != nil {
		panic(err)
	}
	return value
}

// Reviews answers SubjectAccessReviews, and counts them.
type Reviews struct {
	Count atomic.Int32
	// Denied is a namespace in which an authorizer other than RBAC refuses everything.
	Denied string
	// Blocked is a user to whom such an authorizer explicitly denies all that RBAC does not allow.
	Blocked string
}

// Create goes by the rights above.
func (r *Reviews) Create(
	_ context.Context, review *authorizationv1.SubjectAccessReview, _ metav1.CreateOptions,
) (*authorizationv1.SubjectAccessReview, error) {
	r.Count.Add(1)
	a := review.Spec.ResourceAttributes
	review.Status.Allowed = (r.Denied == "" || a.Namespace != r.Denied) &&
		regexp.MustCompile("^("+rights[review.Spec.User]+")$").MatchString(a.Verb+" "+a.Resource+" "+a.Namespace)
	review.Status.Denied = !review.Status.Allowed && review.Spec.User == r.Blocked
	return review, nil
}

// Discovery knows a few of Kubernetes' resources.
func Discovery() *discovery.Cache {
	verbs := metav1.Verbs{"get", "list", "watch"}
	return discovery.NewCache(&fakediscovery.FakeDiscovery{Fake: &clienttesting.Fake{Resources: []*metav1.APIResourceList{
		{GroupVersion: "v1", APIResources: []metav1.APIResource{
			{Name: "namespaces", Kind: "Namespace", Verbs: verbs},
			{Name: "nodes", Kind: "Node", ShortNames: []string{"no"}, Verbs: verbs}, {Name: "nodes/status", Kind: "Node"},
			{Name: "pods", Kind: "Pod", Namespaced: true, Verbs: verbs},
			{Name: "configmaps", Kind: "ConfigMap", Namespaced: true, Verbs: append(verbs, "patch")},
		}},
		{
			GroupVersion: "rbac.authorization.k8s.io/v1",
			APIResources: []metav1.APIResource{{Name: "clusterroles", Kind: "ClusterRole", Verbs: verbs}},
		},
		{
			GroupVersion: "storage.k8s.io/v1",
			APIResources: []metav1.APIResource{{Name: "storageclasses", Kind: "StorageClass", Verbs: verbs}},
		},
	}}})
}
