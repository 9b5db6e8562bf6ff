package tenancy

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantgate/tenantgate/internal/apis"
)

// Holder is a subject who has access to a tenant, and one object that gives it.
type Holder struct {
	Subject
	Access, Source string
	// Namespace is that of the object, if it has one.
	Namespace string
	// Undeclared is true for a RoleBinding that the Tenant does not ask for, and that no edit of the Tenant takes away.
	Undeclared bool
	// TenantWide is true for a RoleBinding that holds in every namespace of the tenant.
	TenantWide bool
	// Platform is true for an administrator, and for a GlobalProxySettings. Those are not the tenant's to know.
	Platform bool
}

// UnknownSubjects is the Holder's subject for a RoleBinding that is too large for a Store to keep. A snapshot from Load
// has the real ones.
var UnknownSubjects = Subject{Name: "(too many to keep)", IsGroup: true}

// Holders leaves out ClusterRoleBindings, which are no one tenant's.
func (s *Snapshot) Holders(t *Tenant) (holders []Holder) {
	for _, owner := range t.Owners {
		holders = append(holders, Holder{Subject: owner.Subject, Access: "owner", Source: owner.Source})
	}
	for subject, source := range s.config.Administrators {
		holders = append(holders, Holder{Subject: subject, Access: "administrator", Source: source, Platform: true})
	}
	for _, namespace := range s.NamespacesOf(t.Name) {
		for _, object := range s.accessObjects.Get(namespace).objects.All() {
			holders = append(holders, s.holdersBy(t, namespace, object)...)
		}
	}
	for _, settings := range s.globalSettings {
		for subject, rules := range settings.rules {
			for _, rule := range rules {
				if resource, reaches := s.reaches(rule, t); reaches {
					holders = append(holders,
						Holder{Subject: subject, Access: "sees " + resource.Resource, Source: rule.source, Platform: true})
				}
			}
		}
	}
	slices.SortFunc(holders, func(a, b Holder) int {
		return strings.Compare(a.String()+"\x00"+a.Source, b.String()+"\x00"+b.Source)
	})
	return holders
}

func (s *Snapshot) holdersBy(t *Tenant, namespace string, object *accessObject) (holders []Holder) {
	for _, share := range object.shares {
		if s.mayShareWith(subjectInNamespace{share.subject, namespace, s.tenantFor(namespace)}) {
			holders = append(holders, Holder{Subject: share.subject, Access: "shared with", Source: share.source, Namespace: namespace})
		}
	}
	// A tenant-wide binding stands for its copies.
	if !object.isBinding || s.options.Standalone && (object.isCopy() || object.name == apis.TenantWideMembers) {
		return holders
	}
	role := "ClusterRole " + object.clusterRole
	if object.clusterRole == "" {
		role = "Role " + object.role
	}
	// RBAC honours a RoleBinding of any size, so one that is too large for us must show here too.
	subjects := object.subjects
	if object.oversize != nil {
		subjects = object.oversize.subjects
	}
	if object.oversize != nil && object.oversize.truncated {
		subjects = []Subject{UnknownSubjects}
	}
	source := fmt.Sprintf("RoleBinding %q", namespace+"/"+object.name)
	for _, subject := range subjects {
		holders = append(holders, Holder{
			Subject: subject, Access: role, Source: source, Namespace: namespace,
			Undeclared: !t.declared.Has(roleOf{subject, object.clusterRole}) || !object.isManaged(),
			TenantWide: object.hasTenantWideLabel && s.options.Standalone,
		})
	}
	return holders
}

// isManaged reports a RoleBinding that has a name of the companion's or of Capsule's.
func (object *accessObject) isManaged() bool {
	return strings.HasPrefix(object.name, "tenantgate:") || strings.HasPrefix(object.name, "capsule:managed:") ||
		strings.HasPrefix(object.name, "capsule-")
}

func (s *Snapshot) reaches(r rule, t *Tenant) (schema.GroupVersionResource, bool) {
	term := Term{Labels: r.selector}
	if r.covers(apis.Namespaces, apis.Get) && slices.ContainsFunc(s.NamespacesOf(t.Name), func(name string) bool {
		return term.Matches(name, s.namespaces.Get(name))
	}) {
		return apis.Namespaces, true
	}
	return apis.Nodes, r.covers(apis.Nodes, apis.Get) &&
		s.NodeNames(t.pool).HasAny(s.NodeNames(Selection{term}).UnsortedList()...)
}
