package webhook

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenantgate/tenantgate/internal/access"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// node is the backstop: the proxy's node guard, for writes that went around the proxy.
func (s *server) node(ctx context.Context, r *review) error {
	carries := func(group upstream.Group) bool { return slices.Contains(r.UserInfo.Groups, string(group)) }
	if carries(upstream.DryRun) && r.dryRun() {
		// The proxy wants to see the outcome, to validate it itself. A caller's own dry run does not carry this group.
		return nil
	}
	if !carries(upstream.UpdateNodes) && !carries(upstream.DeleteNodes) {
		if restricted, err := s.Authorizer.Restricted(ctx, r.caller); !restricted || err != nil {
			return err
		}
	}
	old, next, err := objects[unstructured.Unstructured](r)
	if err != nil {
		return err
	}
	return s.Nodes.Validate(r.caller.Snapshot, old, next).Err(access.Nodes.GroupResource(), cmp.Or(old, next).GetName())
}
