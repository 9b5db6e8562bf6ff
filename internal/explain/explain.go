// Package explain says what the proxy does for a user, and why. It asks the proxy's own decider.
package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/metadata"

	"github.com/tenantgate/tenantgate/internal/access"
	"github.com/tenantgate/tenantgate/internal/policy"
)

// Explainer explains one caller.
type Explainer struct {
	policy.Decider
	Access  *access.UserAccess
	Objects metadata.Interface

	text strings.Builder
}

func (e *Explainer) say(format string, arguments ...any) {
	fmt.Fprintf(&e.text, format+"\n", arguments...)
}

func (e *Explainer) section(title string, lines []string) {
	if e.say("\n%s:", title); len(lines) == 0 {
		lines = []string{"none"}
	}
	for _, line := range lines {
		e.say("  %s", line)
	}
}

// Overview returns the caller's tenants, namespaces, nodes and grants.
func (e *Explainer) Overview(ctx context.Context) (string, error) {
	who := e.Access
	describe, err := e.describe(ctx)
	if err != nil {
		return "", err
	}
	e.say("%q, in groups %q, is %s.", who.User.GetName(), who.User.GetGroups(), describe)
	var tenants, namespaces, nodes []string
	for _, tenant := range who.Owned {
		for _, owner := range who.Entries(tenant) {
			tenants = append(tenants, fmt.Sprintf("%s: owned as %s, by %s", tenant.Name, owner.Subject, owner.Source))
		}
	}
	seen, _ := who.Grant(access.Namespaces, access.List)
	for name, set := range who.Snapshot.Namespaces() {
		if term, ok := seen.Match(name, set); ok {
			namespaces = append(namespaces, name+": by "+term.Source)
		}
	}
	slices.Sort(namespaces)
	pools, _ := who.Grant(access.Nodes, access.List)
	for _, name := range sets.List(who.Snapshot.NodeNames(pools)) {
		term, _ := pools.Match(name, who.Snapshot.NodeLabels(name))
		nodes = append(nodes, name+": by "+term.Source)
	}
	grants, err := e.grants(ctx)
	e.section("Tenants", tenants)
	e.section("Namespaces", namespaces)
	e.section("Nodes", nodes)
	e.section("Grants", grants)
	return e.text.String(), err
}

func (e *Explainer) describe(ctx context.Context) (string, error) {
	who := e.Access
	administrator, err := e.Administrator(ctx, who)
	switch source, named := who.Administrator(); {
	case named:
		return "an administrator by " + source + ", so nothing below limits them", nil
	case administrator:
		return "an administrator, being allowed everything, so nothing below limits them", nil
	case !who.TenantUser():
		return "no tenant user, so tenancy only adds to their own rights", err
	case len(who.Owned) > 0:
		return "a tenant user, as an owner", err
	case who.Home() != nil:
		return "a tenant user, as a service account of " + who.Home().String(), err
	}
	return "a tenant user, by the configuration's users", err
}

func (e *Explainer) grants(ctx context.Context) (lines []string, err error) {
	known, err := e.Mapper.Discover(ctx)
	if err != nil {
		return nil, err
	}
	for _, kind := range known.Preferred() {
		if kind.Namespaced {
			continue
		}
		listed, _ := e.Access.Grant(kind.GroupVersionResource, access.List)
		for _, operation := range []access.Operation{access.List, access.Get, access.Update, access.Delete} {
			selection, _ := e.Access.Grant(kind.GroupVersionResource, operation)
			for _, term := range selection {
				// Listing implies getting.
				if operation != access.Get || !slices.ContainsFunc(listed, func(t access.Term) bool { return t.Source == term.Source }) {
					lines = append(lines, fmt.Sprintf("%s: %s [%s], by %s", kind.GroupResource(), operation, term, term.Source))
				}
			}
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines), nil
}

// Decision returns what the proxy does with one request.
func (e *Explainer) Decision(ctx context.Context, r policy.Request) (string, error) {
	r, served, err := e.Normalize(ctx, r)
	if !served && err == nil {
		err = fmt.Errorf("the cluster does not serve %s", r.GroupResource())
	}
	if err != nil {
		return "", err
	}
	decision, err := e.Decide(ctx, e.Access, r)
	if err == nil {
		decision.Scope, err = e.Reviewed(ctx, decision, nil)
	}
	if err != nil {
		return "", err
	}
	source, granted, err := e.Grants(ctx, e.Access, r, e.labelsOf)
	if err != nil {
		return "", err
	}
	own, err := e.Review(ctx, e.Access.User, r)
	switch filtered := decision.Action == policy.Filter; {
	case decision.Action == policy.Deny:
		e.say("refused: %s", decision.Reason)
	case filtered && (r.Verb != "get" || r.Name == ""):
		e.say("allowed, filtered: %s", decision.Reason)
		e.scope(decision.Scope)
	case granted:
		e.say("allowed: by %s", source)
	case filtered && r.Subresource == "":
		e.say("not found: it does not exist, or no grant selects it")
		e.scope(decision.Scope)
	case own.Allowed:
		e.say("allowed: forwarded with the caller's own rights (%s). %s", decision.Reason, own.Reason)
	case decision.Action == policy.Absent:
		e.say("not found: %s", decision.Reason)
	default:
		e.say("refused: tenancy does not grant it, and the caller's own rights do not allow it. %s", own.Reason)
	}
	if decision.Action == policy.GuardNode && (len(decision.Nodes) > 0 || own.Allowed && decision.Restricted) {
		e.guard(r.Name)
	}
	return e.text.String(), err
}

func (e *Explainer) scope(scope policy.Scope) {
	var lines []string
	for _, namespace := range scope.Namespaces {
		lines = append(lines, "all in the namespace "+namespace)
	}
	for _, term := range scope.Selection {
		lines = append(lines, fmt.Sprintf("[%s], by %s", term, term.Source))
	}
	e.section("The caller sees", lines)
}

func (e *Explainer) guard(node string) {
	protection, pools := e.Access.Snapshot.NodeRules(e.Access.Snapshot.NodeLabels(node))
	var lines []string
	for kind, rules := range map[string]access.KeyRules{"labels": protection.Labels, "annotations": protection.Annotations} {
		for _, rule := range rules {
			if len(rule.Keys) > 0 {
				lines = append(lines, fmt.Sprintf("%s %q, by %s", kind, slices.Sorted(slices.Values(rule.Keys)), rule.Source))
			}
			if rule.Pattern != nil {
				lines = append(lines, fmt.Sprintf("%s matching %q, by %s", kind, rule.Pattern, rule.Source))
			}
		}
	}
	slices.Sort(lines)
	lines = append(slices.Compact(lines), "the kubernetes.io and k8s.io domains, unless --protect-kubernetes-keys=false")
	if pools > 1 {
		lines = append(lines, "its taints, its cordon and its existence, since it is shared, unless --allow-shared-node-changes")
	}
	if err := protection.Err(); err != nil {
		lines = append(lines, "everything, until this is corrected: "+err.Error())
	}
	e.section("The node guard protects", lines)
}

func (e *Explainer) labelsOf(ctx context.Context, r policy.Request) (labels.Set, bool, error) {
	object, err := e.Objects.Resource(r.GroupVersionResource).Namespace(r.ObjectNamespace()).Get(ctx, r.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	return object.Labels, true, nil
}
