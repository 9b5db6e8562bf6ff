package tenancy

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/tenantgate/tenantgate/internal/apis"
)

// This file tells check and the auditor which entries of a Tenant or a ProxySetting give nothing to anyone.

// NamesEverybody reports whether the reference is to a group that all users, or all service accounts, are in.
func NamesEverybody(r apis.SubjectRef) bool {
	subject, ok := SubjectOf(r)
	return ok && (subject.IsEverybody() || subject == Subject{Name: user.Anonymous})
}

// CanShareWith reports whether a ProxySetting in a tenant's namespace counts for a subject that it names.
func (s *Snapshot) CanShareWith(namespace string, subject Subject) bool {
	return s.mayShareWith(subjectInNamespace{subject: subject, namespace: namespace, tenant: s.tenantFor(namespace)})
}

// IsShareable reports whether tenants have a part of a resource, which a ProxySetting could pass on.
func IsShareable(resource schema.GroupResource) bool {
	return slices.ContainsFunc(grantedResources, func(k grantedResource) bool { return k.GroupResource == resource })
}

// HasNodes reports whether the tenant gives any of its owners a sight of nodes.
func (t *Tenant) HasNodes() bool {
	selection, _ := t.grant(apis.Nodes.GroupResource(), apis.List, t.Owners)
	return len(selection) > 0
}
