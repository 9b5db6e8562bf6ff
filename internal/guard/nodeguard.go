package guard

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenantgate/tenantgate/tenancy"
)

// Node validates the outcome of a node write, never its text. The zero value is the strictest.
// Nodes stay unstructured here, so that a field newer than this program is guarded like any other.
//
// The proxy and the webhook both put a tenant user's write to three questions. ValidateNodeAccess says whether
// the node is the caller's, Validate whether a tenant may make the change, and ValidateNodePods whether
// a delete would take the pods of others along.
type Node struct {
	// OpenKubernetesKeys lifts the protection of the kubernetes.io and k8s.io domains.
	OpenKubernetesKeys bool
	// OpenSharedNodes lets a tenant taint, cordon and delete a node that is in another's pool too.
	OpenSharedNodes bool
}

// A new node would either join a pool, which takes a protected label, or belong to no tenant.
var ErrNodeCreate = errors.New("only an administrator can create a node")

// openFields may differ between two nodes: the API server keeps them, or they are validated key by key.
var openFields = map[string][]string{
	"metadata": {
		"name", "uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "labels", "annotations",
	},
	"spec": {"taints", "unschedulable"},
}

// Validate returns what a tenant may not do in a write to a node of its pool.
// The old node is nil for a create, and the next one is nil for a delete.
func (g Node) Validate(snapshot *tenancy.Snapshot, old, next *unstructured.Unstructured) Verdict {
	var verdict Verdict
	if old == nil {
		verdict.refuse("%v", ErrNodeCreate)
		return verdict
	}
	protection := g.protectionOf(snapshot, old.GetLabels())
	if next == nil {
		if protection.shared {
			verdict.refuse("the node is shared with another tenant, so it may not be deleted")
		}
		// No key changes, but a rule that cannot be read stops a delete too.
		verdict.validateKeys(protection.keys, old, old)
		return verdict
	}

	verdict.validateKeys(protection.keys, old, next)
	verdict.validateTaints(protection, old, next)
	changesScheduling := protection.changesOpenTaint(old, next) || unschedulable(old) != unschedulable(next)
	if protection.shared && changesScheduling {
		verdict.refuse("the node is shared with another tenant, so only its labels and annotations may change")
	}
	verdict.validateClosedFields(old, next)
	verdict.validateFieldManagers(protection, old, next)
	return verdict
}

func (v *Verdict) validateClosedFields(old, next *unstructured.Unstructured) {
	for _, section := range []string{"metadata", "spec"} {
		was, _ := old.Object[section].(map[string]any)
		is, _ := next.Object[section].(map[string]any)
		for _, field := range differing(was, is, reflect.DeepEqual) {
			if !slices.Contains(openFields[section], field) {
				v.refuse("%s.%s may not change: tenants change only labels, annotations, taints and unschedulable",
					section, field)
			}
		}
	}
}

// RefusalOfAnyWrite returns why the guard would refuse every write with this verb to a node with these labels, or nil.
// It does not look at the node's pods.
func (g Node) RefusalOfAnyWrite(who *tenancy.UserAccess, verb string, set labels.Set) error {
	if refusal := refusalOnNode(who, set); refusal != nil {
		return refusal
	}
	if verb != "delete" {
		return nil
	}
	node := &unstructured.Unstructured{}
	node.SetLabels(set)
	refusals := g.Validate(who.Snapshot, node, nil).Refusals
	if len(refusals) == 0 {
		return nil
	}
	return errors.New(strings.Join(refusals, "; ") + ". Ask an administrator")
}

func unschedulable(node *unstructured.Unstructured) bool {
	value, _, _ := unstructured.NestedBool(node.Object, "spec", "unschedulable")
	return value
}
