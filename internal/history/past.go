package history

import (
	"context"
	"net/url"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

func errFormerTenant() error {
	return apierrors.NewResourceExpired(
		"that resource version may be from before the namespace had its present tenant. List again")
}

// AdmitList fails with 410 if a filtered list at a resourceVersion could show what was not the caller's then.
// Zero stands for the latest version.
func (h *History) AdmitList(ctx context.Context, decided decision.Decision, version upstream.Version) error {
	if version == 0 {
		return nil
	}
	if scope, across := decided.Scope.(decision.NamespaceScope); across {
		return h.AdmitNamespaces(ctx, decided, scope.Visible, version)
	}
	return h.admitGranted(ctx, decided, version)
}

// admitGranted fails with 410 for a resourceVersion from before the caller's grants, which do not reach back.
func (h *History) admitGranted(ctx context.Context, decided decision.Decision, version upstream.Version) error {
	line, err := h.timelines.of(ctx, decided.GroupVersionResource)
	if err != nil {
		return err
	}
	scope, _ := decided.Scope.(decision.SelectionScope)
	who := decided.Access
	since := max(who.GrantedSince(decided.GroupResource()), who.Snapshot.AttachedVersion(scope.Namespace))
	if line.main && uint64(version) >= since {
		return nil
	}
	return h.admitResume(ctx, decided, version)
}

// AdmitNamespaces fails with 410 if any of the namespaces existed at a resourceVersion, and has changed hands since.
// A namespace that was created later does no harm, so a tenant's new namespace ends no paged list.
func (h *History) AdmitNamespaces(
	ctx context.Context, decided decision.Decision, namespaces []string, version upstream.Version,
) error {
	attachedLater := slices.DeleteFunc(slices.Clone(namespaces), func(namespace string) bool {
		return decided.Access.Snapshot.AttachedVersion(namespace) <= uint64(version)
	})
	if len(attachedLater) == 0 {
		return nil
	}
	// The versions of a separate storage cannot be compared with those of namespaces.
	line, err := h.timelines.of(ctx, decided.GroupVersionResource)
	if err != nil || !line.main {
		return err
	}
	if len(attachedLater) > decision.ManyNamespaces {
		return errFormerTenant()
	}
	for _, namespace := range attachedLater {
		existed, err := h.existedAt(ctx, namespace, version)
		if existed || upstream.CannotList(err) {
			return errFormerTenant()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (h *History) existedAt(ctx context.Context, namespace string, version upstream.Version) (existed bool, err error) {
	request := upstream.Request{
		Path: upstream.Path(apis.Namespaces, ""),
		Query: url.Values{
			"fieldSelector":        {"metadata.name=" + namespace},
			"resourceVersion":      {version.String()},
			"resourceVersionMatch": {string(metav1.ResourceVersionMatchExact)},
		},
		Grant: []upstream.Group{upstream.ReadTenancy},
	}
	reply, err := h.client.Fetch(ctx, request, codec.MetadataOnly().Ask(true, request.Query))
	if err != nil {
		return false, err
	}
	defer reply.Close()
	_, err = codec.ReadList(reply.Body, reply.Encoding, func(codec.Shape, codec.Item) error {
		existed = true
		return nil
	})
	return existed, err
}
