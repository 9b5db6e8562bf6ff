package webhook

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/guard"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// node applies the proxy's node guard in admission, as a backstop for writes that went around the proxy.
func (s *server) node(ctx context.Context, r *review) error {
	carries := func(group upstream.Group) bool { return slices.Contains(r.UserInfo.Groups, string(group)) }
	if carries(upstream.DryRun) && r.dryRun() {
		// The proxy wants to see the outcome, to validate it itself. A caller's own dry run does not carry this group.
		return nil
	}
	granted := carries(upstream.UpdateNodes) || carries(upstream.DeleteNodes)
	if !granted {
		restricted, err := s.Authorizer.IsRestricted(ctx, r.caller)
		if !restricted || err != nil {
			return err
		}
	}
	old, next, err := objects[unstructured.Unstructured](r)
	if err != nil {
		return err
	}
	refusal := s.Nodes.Validate(r.caller.Snapshot, old, next).Err(apis.Nodes.GroupResource(), cmp.Or(old, next).GetName())
	if granted || old == nil {
		// Only the proxy knows the tenant of a write that it granted, because its flags may keep
		// the group that makes the caller an owner from the API server.
		return refusal
	}
	if err := guard.ValidateNodeAccess(r.caller, old); err != nil {
		return err
	}
	if refusal != nil || next != nil {
		return refusal
	}
	return s.validateNodePods(ctx, r, old)
}

func (s *server) validateNodePods(ctx context.Context, r *review, node metav1.Object) error {
	err := guard.ValidateNodePods(ctx, r.caller, node,
		func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			waiting, cancel := context.WithTimeout(ctx, maxWait)
			defer cancel()
			release, err := s.listing.Acquire(waiting, queueOf(r))
			if err != nil {
				return nil, err
			}
			defer release()
			return s.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, options)
		})
	if apierrors.IsServiceUnavailable(err) {
		// A 5xx would leave the delete to the webhook's failurePolicy, which is Ignore for some callers.
		return apierrors.NewForbidden(apis.Nodes.GroupResource(), node.GetName(), err)
	}
	return err
}
