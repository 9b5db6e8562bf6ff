package tenancy_test

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/yaml"

	"github.com/tenantgate/tenantgate/tenancy"
)

// Ann owns a tenant, and Max has a RoleBinding in one of its namespaces.
func Example() {
	var objects []*unstructured.Unstructured
	for _, manifest := range []string{
		`{apiVersion: capsule.clastix.io/v1beta2, kind: Tenant, metadata: {name: shop}, spec: {owners: [{kind: User, name: ann}], nodeSelector: {pool: shop}}}`,
		`{apiVersion: v1, kind: Namespace, metadata: {name: web, labels: {capsule.clastix.io/tenant: shop}}}`,
		`{apiVersion: v1, kind: Namespace, metadata: {name: db, labels: {capsule.clastix.io/tenant: shop}}}`,
		`{apiVersion: v1, kind: Namespace, metadata: {name: other}}`,
		`{apiVersion: v1, kind: Node, metadata: {name: node-1, labels: {pool: shop}}}`,
		`{apiVersion: v1, kind: Node, metadata: {name: node-2}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: web, name: max}, subjects: [{kind: User, name: max}]}`,
	} {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(manifest), object); err != nil {
			panic(err)
		}
		objects = append(objects, object)
	}

	snapshot := tenancy.NewSnapshot(tenancy.Options{}, objects...)
	for _, name := range []string{"ann", "max"} {
		u := &user.DefaultInfo{Name: name}
		fmt.Println(name, snapshot.Tenants(u), snapshot.Namespaces(u), snapshot.Nodes(u))
	}
	// Output:
	// ann [shop] [db web] [node-1]
	// max [] [web] []
}
