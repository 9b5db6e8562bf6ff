package decision

import (
	"context"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenantgate/tenantgate/internal/authz"
	"github.com/tenantgate/tenantgate/internal/discovery"
	"github.com/tenantgate/tenantgate/tenancy"
)

// LabelReader fetches an object's labels, and returns false if there is no such object.
type LabelReader func(ctx context.Context, r authz.Request) (labels.Set, bool, error)

// Grants reports whether the proxy would allow a request that RBAC does not, and by what.
// It reads a request as clients write it in a review, where the version may be missing
// and a cluster-scoped kind may come with a namespace.
func (d Decider) Grants(
	ctx context.Context, who *tenancy.UserAccess, r authz.Request, labelsOf LabelReader,
) (source string, granted bool, err error) {
	if r.Subresource != "" || r.Group == "*" || r.Resource == "*" || r.Verb == "*" {
		return "", false, nil
	}
	askedIn := r.Namespace
	r, served, err := d.Normalize(ctx, r)
	if !served {
		return "", false, err
	}
	decision, err := d.Decide(ctx, who, r)
	selection := decision.Nodes
	switch {
	case decision.Action == Filter && (r.Verb != "get" || r.Name == ""):
		return decision.Reason, true, nil
	case decision.Action == Filter:
		selection = decision.Selection()
	case decision.Action == Forward && r.Namespace != askedIn && r.Namespace != "":
		// A RoleBinding bears on its own namespace's object, which a review that names no namespace misses.
		if allowed, err := d.Allowed(ctx, who, r); !allowed {
			return "", false, err
		}
		refusal, err := d.Refuses(ctx, who, r)
		return "a RoleBinding in the namespace itself", refusal == "" && err == nil, err
	case len(selection) == 0:
		return "", false, err
	case r.Name == "":
		return selection[0].Source, len(d.writableNodes(who, r.Verb, selection)) > 0, nil
	}
	if !r.NamesObject() {
		return "", false, nil
	}
	set, exists, err := labelsOf(ctx, r)
	term, matches := selection.Match(r.Name, set)
	if decision.Action == GuardNode && d.Guard.RefusalOfAnyWrite(who, r.Verb, set) != nil {
		return "", false, err
	}
	return term.Source, exists && matches, err
}

// writableNodes returns the sorted names of the granted nodes on which the node guard does not refuse the verb
// outright.
func (d Decider) writableNodes(who *tenancy.UserAccess, verb string, granted tenancy.Selection) []string {
	return slices.DeleteFunc(sets.List(who.Snapshot.NodeNames(granted)), func(name string) bool {
		return d.Guard.RefusalOfAnyWrite(who, verb, who.Snapshot.NodeLabels(name)) != nil
	})
}

// Normalize turns a request as a person or a review writes it into the one that a client would send.
func (d Decider) Normalize(ctx context.Context, r authz.Request) (authz.Request, bool, error) {
	kind, served, err := d.Discovery.Lookup(ctx, r.GroupVersionResource)
	if !served {
		return r, false, err
	}
	r.Version = kind.Version
	if r.GroupResource() == namespaces {
		r.Namespace = r.Name
	} else if !kind.Namespaced {
		r.Namespace = ""
	}
	return r, true, nil
}

// Rules returns what the proxy adds to the caller's rules in a namespace.
func (d Decider) Rules(
	ctx context.Context, who *tenancy.UserAccess, namespace string,
) ([]authorizationv1.ResourceRule, error) {
	known, err := d.Discovery.Discover(ctx)
	if err != nil {
		return nil, err
	}
	kinds := known.Preferred()
	slices.SortFunc(kinds, func(a, b discovery.Resource) int { return strings.Compare(a.String(), b.String()) })
	var rules []authorizationv1.ResourceRule
	for _, rule := range terminatingRules(who, namespace) {
		rules = append(rules,
			authorizationv1.ResourceRule{
				Verbs:         rule.Verbs,
				APIGroups:     rule.APIGroups,
				Resources:     rule.Resources,
				ResourceNames: rule.ResourceNames,
			})
	}
	for _, kind := range kinds {
		r := authz.Request{Verb: "get", GroupVersionResource: kind.GroupVersionResource}
		if kind.Namespaced {
			r.Namespace = namespace
			if namespace != corev1.NamespaceNodeLease || kind.GroupResource() != leases {
				continue
			}
		}
		// Whatever can be listed can be read by name, so this spares the reviews for all other kinds.
		if _, granted := GrantedScope(who, r); !granted && !AlwaysFiltered(kind.GroupResource()) {
			continue
		}
		rule := authorizationv1.ResourceRule{APIGroups: []string{kind.Group}, Resources: []string{kind.Resource}}
		var writes []authorizationv1.ResourceRule
		for _, r.Verb = range []string{"get", "list", "watch", "update", "patch", "delete"} {
			decision, err := d.Decide(ctx, who, r)
			if err != nil {
				return nil, err
			}
			names := d.writableNodes(who, r.Verb, decision.Nodes)
			if decision.Action == Filter {
				rule.Verbs = append(rule.Verbs, r.Verb)
			} else if len(names) > 0 {
				writes = append(writes, authorizationv1.ResourceRule{
					Verbs: []string{r.Verb}, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: names,
				})
			}
		}
		if rule.Verbs != nil {
			rules = append(rules, rule)
		}
		rules = append(rules, writes...)
	}
	return rules, nil
}
