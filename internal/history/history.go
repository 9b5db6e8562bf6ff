package history

import (
	"context"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantgate/tenantgate/internal/authz"
	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/tenancy"
)

// History is what one replica knows of the cluster's past.
type History struct {
	client     *upstream.Client
	store      tenancy.Source
	authorizer *authz.Authorizer
	receipts   *receipts
	timelines  *timelines
}

// New returns a History that has no samples of resourceVersions yet.
func New(client *upstream.Client, store tenancy.Source, decider decision.Decider) *History {
	return &History{
		client:     client,
		store:      store,
		authorizer: decider.Authorizer,
		receipts:   newReceipts(),
		timelines:  newTimelines(client, store, decider.Discovery),
	}
}

// Run samples the cluster's resourceVersions after each change to tenancy, until the context ends.
func (h *History) Run(ctx context.Context) { h.timelines.run(ctx) }

// ErrCannotResume is the 410 for a resourceVersion that may be from before the caller's scope last changed.
func ErrCannotResume() error {
	return apierrors.NewResourceExpired(
		"what you may see of this resource may have changed since that resource version. List again")
}

// ErrRestored is the 410 for a watch from before a restore of etcd.
func ErrRestored() error {
	return apierrors.NewResourceExpired("the cluster's storage was restored to an older revision. List again")
}

// NoteServed records that a caller was sent their scope at a resourceVersion, so that they may watch from there.
func (h *History) NoteServed(decided decision.Decision, version string) {
	if upstream.IsOpaque(version) {
		h.receipts.addOpaque(decided, version)
	} else {
		h.receipts.add(decided, upstream.ParseVersion(version))
	}
}

// Position is what is known of when a client was served the resourceVersion that it resumes from.
type Position struct {
	version upstream.Version
	receipt receipt
	// listedHere is true if this replica has served the caller a list of the resource, of whatever scope.
	listedHere bool
	// timeline is nil where the receipt covers the last change to the caller's scope.
	timeline *timeline
}

// PositionOf looks up a resourceVersion that a caller resumes from.
func (h *History) PositionOf(ctx context.Context, decided decision.Decision, version upstream.Version) (Position, error) {
	position := Position{version: version}
	position.receipt, position.listedHere = h.receipts.get(decided)
	if position.receipt.covers(version, decided.Scope.LastChanged()) {
		return position, nil
	}
	var err error
	position.timeline, err = h.timelines.of(ctx, decided.GroupVersionResource)
	return position, err
}

// IsAfter reports whether the client is sure to have been served after a change.
func (p Position) IsAfter(changed time.Time) bool {
	if p.receipt.covers(p.version, changed) {
		return true
	}
	if p.timeline == nil {
		return false
	}
	reached, sampled := p.timeline.reachedAfter(changed)
	if !p.timeline.main && p.listedHere {
		// A change to tenancy is no write to a separate storage, so a list from before it may have the sample's
		// version.
		return sampled && p.version > reached
	}
	return sampled && p.version >= reached
}

// admitResume fails with 410 unless a resourceVersion belongs to the caller's present scope.
func (h *History) admitResume(ctx context.Context, decided decision.Decision, version upstream.Version) error {
	position, err := h.PositionOf(ctx, decided, version)
	if err == nil && !position.IsAfter(decided.Scope.LastChanged()) {
		return ErrCannotResume()
	}
	return err
}

// AdmitOpaque fails with 410 unless this replica has sent the caller an opaque resourceVersion since their scope
// last changed. Nothing else can be known of such a version.
func (h *History) AdmitOpaque(decided decision.Decision, version string) error {
	if !h.receipts.hasOpaque(decided, version) {
		return ErrCannotResume()
	}
	return nil
}

// AdmitUnfiltered records a list that is forwarded whole, and refuses such a watch if it may not resume. A watch that
// resumes from a filtered list would never learn of the objects that the list left out.
func (h *History) AdmitUnfiltered(ctx context.Context, decided decision.Decision, query url.Values) error {
	decided.Scope = decision.SelectionScope{Selection: tenancy.Selection{{}}, Changed: decided.Access.RBACChanged("")}
	from := upstream.ParseVersion(query.Get("resourceVersion"))
	if decided.Verb == "watch" && query.Get("sendInitialEvents") != "true" && from != 0 {
		return h.admitResume(ctx, decided, from)
	}
	// We do not read a forwarded list, so its resourceVersion is unknown, and the receipt covers them all.
	h.receipts.add(decided, 1)
	return nil
}

// AdmitAfterRestore fails with 410 for a resourceVersion that a restore of etcd has undone. The API server would keep
// a watch from there open and silent.
func (h *History) AdmitAfterRestore(
	ctx context.Context, resource schema.GroupVersionResource, version upstream.Version,
) error {
	if h.store.Restores() == 0 {
		return nil
	}
	path, err := h.timelines.emptyPath(ctx, resource)
	if err != nil {
		return err
	}
	reached, err := h.client.LatestVersion(ctx, path)
	if err == nil && version > reached {
		return ErrRestored()
	}
	return err
}
