package guardedwrite

import (
	"context"
	"net/http"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/guard"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// nodeWrite is an attempt to write a node under the node guard.
type nodeWrite struct {
	*attempt
	guard guard.Node
	strip bool
}

// run adds the proxy's grant if tenancy gives the caller this node. A tenant user's write is guarded with or without
// it.
func (n *nodeWrite) run(ctx context.Context) (*http.Response, error) {
	verb := n.decided.Verb
	if verb != "create" {
		if n.decided.Name == "" {
			// The API server has no update or patch of a collection, and says so itself.
			return n.client.Do(ctx, n.request)
		}
		var err error
		n.old, err = n.read(ctx)
		if err != nil {
			return nil, err
		}
	}

	n.isGranted = grantsNode
	granted := grantsNode(n.decided, n.old)
	switch {
	case granted && verb == "delete":
		n.grant = []upstream.Group{upstream.DeleteNodes}
	case granted:
		n.grant = []upstream.Group{upstream.UpdateNodes}
	case !n.decided.Restricted:
		// This caller is no tenant user, so outside their grant it is for RBAC to decide.
		if err := n.confirmAccess(ctx, nil); err != nil {
			return nil, err
		}
		return n.client.Do(ctx, n.request)
	}
	if verb == "delete" {
		return n.delete(ctx)
	}
	return n.update(ctx)
}

func grantsNode(decided decision.Decision, node *unstructured.Unstructured) bool {
	return node != nil && decided.Nodes.Matches(node.GetName(), labels.Set(node.GetLabels()))
}

// dryRunSkippingWebhook makes a dry run that tenantgate's own admission webhook for nodes admits unchecked, so that the
// guard sees even a result that the webhook would refuse. The reserved group upstream.DryRun tells the webhook so.
func (n *nodeWrite) dryRunSkippingWebhook(
	ctx context.Context, request upstream.Request,
) (*unstructured.Unstructured, error) {
	request.Grant = []upstream.Group{upstream.DryRun}
	return n.dryRun(ctx, request)
}
