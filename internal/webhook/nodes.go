package webhook

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenantgate/tenantgate/internal/tenancy"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// node is the backstop: the proxy's node guard, for writes that went around the proxy.
func (s *server) node(ctx context.Context, r *review) error {
	carries := func(group upstream.Group) bool { return slices.Contains(r.UserInfo.Groups, string(group)) }
	if carries(upstream.Trial) && r.dryRun() {
		// The proxy wants to see the outcome, to judge it itself. A caller's own dry run does not carry this group.
		return nil
	}
	if !carries(upstream.UpdateNodes) && !carries(upstream.DeleteNodes) {
		if restricted, err := s.Reviewer.Restricted(ctx, r.caller); !restricted || err != nil {
			return err
		}
	}
	old, next, err := objects[unstructured.Unstructured](r)
	if err != nil {
		return err
	}
	return s.Nodes.Judge(r.caller.Snapshot, old, next).Err(tenancy.Nodes.GroupResource(), cmp.Or(old, next).GetName())
}
