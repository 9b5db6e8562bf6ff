package tenancy

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/apis/v1beta2"
	"github.com/tenantgate/tenantgate/internal/keys"
)

// Tenant is a Tenant with its owners resolved and its selectors and patterns compiled.
type Tenant struct {
	*v1beta2.Tenant
	Owners []Owner
	// NamespaceKeys are the keys that tenant users may not change on its namespaces.
	NamespaceKeys keys.Protection
	// Err is set when the object did not decode. Such a tenant restricts its owners and grants nothing.
	Err error

	// withheld are the namespaces that have its label, and wait to be handed over from an earlier Tenant of its name.
	withheld []string
	// pool has no term when the tenant has no selector, or one that no node can match.
	pool     Selection
	nodeKeys keys.Protection
	grants   map[schema.GroupResource]Selection
	// boundSubjects are the subjects of additionalRoleBindings and of its rules' bindings.
	boundSubjects sets.Set[Subject]
	// declared has the bound subjects and the owners, with each of their roles.
	declared sets.Set[roleOf]
	catalog  bool
	// since is a resourceVersion from which it has had this spec and these owners.
	since uint64
}

// Owner is one entry that makes a subject an owner. A subject may have several, which add up.
type Owner struct {
	Subject
	ClusterRoles []string
	Source       string
	grants       []apis.KindGrant
}

func (t *Tenant) String() string {
	if t.Name == "" {
		return "a namespace of no tenant"
	}
	return fmt.Sprintf("Tenant %q", t.Name)
}

// nodeSelector is empty for a tenant that is gone.
func (t *Tenant) nodeSelector() map[string]string {
	if t == nil {
		return nil
	}
	return t.Spec.NodeSelector
}

// DeletesNamespaces reports whether the tenant asked for its namespaces to go when it goes.
func (t *Tenant) DeletesNamespaces() bool { return t.Annotations[apis.DeleteWithTenant] == "true" }

func (s *Snapshot) compileTenant(object *v1beta2.Tenant, decodeErr error) *Tenant {
	t := &Tenant{
		Tenant:  object,
		Err:     decodeErr,
		catalog: !s.options.DisableCatalog,
		since:   max(s.editing, resourceVersionOf(object)),
	}
	name := t.String()
	t.Owners = s.resolveOwners(t)
	t.withheld = s.withheldFrom(t)
	t.collectDeclared()
	options := t.Spec.NamespaceOptions
	t.NamespaceKeys = forbiddenMetadata(name+" spec.namespaceOptions", options.ForbiddenLabels,
		options.ForbiddenAnnotations).
		Join(unreadable(name, decodeErr))
	t.nodeKeys = annotatedProtection(name, t.Annotations).Join(unreadable(name, decodeErr))
	if len(t.Spec.NodeSelector) > 0 {
		if requirements, ok := requirementsOf(&apis.LabelSelector{MatchLabels: t.Spec.NodeSelector}); ok {
			t.pool = Selection{{Labels: requirements, Source: name + " spec.nodeSelector"}}
		}
	}
	if decodeErr == nil {
		t.grants = map[schema.GroupResource]Selection{}
		for _, kind := range grantedResources {
			if kind.isEnabled(s.options) {
				t.grants[kind.GroupResource] = kind.part(t)
			}
		}
	}
	return t
}

// roleOf is a ClusterRole that a subject is bound to.
type roleOf struct {
	subject     Subject
	clusterRole string
}

// collectDeclared fills in boundSubjects and declared.
func (t *Tenant) collectDeclared() {
	t.boundSubjects = sets.New[Subject]()
	t.declared = sets.New[roleOf]()
	for _, binding := range slices.Concat(t.Spec.AdditionalRoleBindings, t.Spec.Rules.Bindings) {
		for _, subject := range bound(binding.RBACSubjects(), "") {
			t.boundSubjects.Insert(subject)
			t.declared.Insert(roleOf{subject, binding.ClusterRoleName})
		}
	}
	for _, owner := range t.Owners {
		for _, role := range owner.ClusterRoles {
			t.declared.Insert(roleOf{owner.Subject, role})
		}
	}
}

func (s *Snapshot) resolveOwners(t *Tenant) []Owner {
	var owners []Owner
	add := func(spec v1beta2.OwnerSpec, source string) {
		subject, ok := SubjectOf(spec.SubjectRef)
		if !ok || NamesEverybody(spec.SubjectRef) {
			return
		}
		roles := slices.DeleteFunc(slices.Clone(spec.ClusterRoles), func(role string) bool {
			return !v1beta2.IsRoleName(role)
		})
		if spec.ClusterRoles == nil {
			roles = []string{apis.AdminRole, apis.DeleterRole}
		}
		if s.options.Standalone {
			roles = append(roles, apis.EditorRole)
		}
		owners = append(owners, Owner{Subject: subject, ClusterRoles: roles, Source: source, grants: spec.ProxySettings})
	}
	for i, spec := range t.Spec.Owners {
		add(spec, fmt.Sprintf("%s spec.owners[%d]", t, i))
	}
	var matchers Selection
	for _, selector := range t.Spec.Permissions.MatchOwners {
		if requirements, ok := requirementsOf(selector); ok {
			matchers = append(matchers, Term{Labels: requirements})
		}
	}
	for _, owner := range s.tenantOwners {
		// As in Capsule, a TenantOwner with no labels matches nothing, not even a selector that only excludes.
		if len(owner.Labels) == 0 {
			continue
		}
		if owner.Labels[apis.OwnerLabel] == t.Name || matchers.Matches(owner.Name, labels.Set(owner.Labels)) {
			add(v1beta2.OwnerSpec{SubjectRef: owner.Spec.SubjectRef, ClusterRoles: owner.Spec.ClusterRoles},
				fmt.Sprintf("TenantOwner %q", owner.Name))
		}
	}
	// With no Capsule to keep it current, status.owners is what a former one left behind.
	if !s.options.Standalone {
		for i, spec := range t.Status.Owners {
			add(spec, fmt.Sprintf("%s status.owners[%d]", t, i))
		}
	}
	return owners
}

// requirementsOf returns false for a selector that is absent or invalid, either of which selects nothing.
func requirementsOf(selector *apis.LabelSelector) (labels.Requirements, bool) {
	parsed, err := selector.AsSelector()
	if err != nil {
		return nil, false
	}
	return parsed.Requirements()
}

func (t *Tenant) isOwner(subject Subject) bool {
	return slices.ContainsFunc(t.Owners, func(o Owner) bool { return o.Subject == subject })
}

func allows(grants []apis.KindGrant, kind string, operation apis.Operation) bool {
	return slices.ContainsFunc(grants, func(g apis.KindGrant) bool {
		return g.Kind == kind && slices.Contains(g.Operations, operation)
	})
}
