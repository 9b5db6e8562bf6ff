package watch

import (
	"context"
	"errors"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/history"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// start establishes the first invariant: it sets the version that the client is at, and what the client holds.
func (w *filteredWatch) start(ctx context.Context) error {
	options := w.query.Options
	switch {
	case ptr.Deref(options.SendInitialEvents, false):
		return w.startWithList(ctx)
	case upstream.IsOpaque(options.ResourceVersion):
		return w.resumeOpaque(ctx)
	case w.query.Version != 0:
		return w.resume(ctx)
	}
	return w.startWithList(ctx)
}

// startWithList starts at the latest resourceVersion. It sends an ADDED for each object, unless the client wants none.
func (w *filteredWatch) startWithList(ctx context.Context) error {
	options := w.query.Options
	w.chooseSource(w.query.SelectsByMetadata())
	visit := w.noteHeld
	if ptr.Deref(options.SendInitialEvents, true) {
		visit = func(shape codec.Shape, item codec.Item) error { return w.sendListed(ctx, shape, item) }
	}
	listed, err := w.config.Lister.WalkLatest(ctx, w.query, w.initial, visit)
	if err != nil {
		return err
	}
	w.version = listed.Version
	if upstream.IsOpaque(listed.Head.ResourceVersion) {
		w.opaqueVersion = listed.Head.ResourceVersion
	} else if w.version == 0 {
		return upstream.BadGateway(errors.New("the resource has no resourceVersions to watch from"))
	}
	if ptr.Deref(options.SendInitialEvents, false) {
		return w.sendBookmark(listed.Head.Shape, endsInitialEvents)
	}
	return nil
}

// resume starts at the client's resourceVersion. It fails with 410 if the client may hold another scope than today's.
func (w *filteredWatch) resume(ctx context.Context) error {
	w.version = w.query.Version
	position, err := w.config.History.PositionOf(ctx, w.initial, w.version)
	if err != nil {
		return err
	}
	if !position.IsAfter(w.scope.LastChanged()) && !w.startWithoutChangedNamespaces(ctx, position) {
		return history.ErrCannotResume()
	}
	if err := w.config.History.AdmitAfterRestore(ctx, w.query.Resource, w.version); err != nil {
		return err
	}
	w.chooseSource(w.query.SelectsByMetadata())
	err = w.findHeld(ctx)
	if w.shared && upstream.CannotList(err) {
		// The API server may still have the events after a version that it can no longer list.
		w.chooseSource(false)
		return w.findHeld(ctx)
	}
	return err
}

// startWithoutChangedNamespaces lets a client resume although its rights have changed in a few namespaces, as when its
// tenant has a new one. That works if those namespaces had nothing for the client at its version. The watch then starts
// without them, and gains them at its first recheck. The function reports whether it worked.
func (w *filteredWatch) startWithoutChangedNamespaces(ctx context.Context, position history.Position) bool {
	scope, isNamespaceScope := w.scope.(decision.NamespaceScope)
	if !isNamespaceScope || !position.IsAfter(scope.ChangedWidely) {
		return false
	}
	changed := decision.NamespaceScope{
		Namespaces: slices.DeleteFunc(slices.Clone(scope.Visible), func(namespace string) bool {
			return position.IsAfter(w.initial.Access.RBACChanged(namespace))
		}),
	}
	// The client may still hold objects of a namespace in which it lost access, and the proxy may not list those for
	// it.
	lost := changed.Without(scope)
	if len(changed.Namespaces) > decision.ManyNamespaces || len(lost.Namespaces) > 0 {
		return false
	}
	// A namespace that was another tenant's at that version is refused here. Otherwise the outcome of IsEmpty would
	// tell the client whether that tenant had objects that match the client's selectors.
	if w.config.History.AdmitNamespaces(ctx, w.initial, changed.Namespaces, w.version) != nil {
		return false
	}
	if empty, err := w.config.Lister.IsEmpty(ctx, w.query, changed, w.version); !empty || err != nil {
		return false
	}
	w.scope = scope.Without(changed)
	return true
}

// chooseSource chooses between a shared cache and a watch of the API server for this client alone. If the proxy will
// select by labels, it also starts to track which objects the client holds, since a write can move an object into or
// out of the selection. Selecting by namespace or name needs no tracking, because those never change.
func (w *filteredWatch) chooseSource(shared bool) {
	w.shared = shared
	_, isNamespaceScope := w.scope.(decision.NamespaceScope)
	_, exact := w.query.Selectors(w.scope)
	appliesClientsLabels := shared && !w.query.Options.LabelSelector.Empty()
	appliesScopesLabels := !isNamespaceScope && (shared || !exact)
	w.held = heldObjects{}
	if appliesClientsLabels || appliesScopesLabels {
		w.held = trackHeldObjects()
	}
}

// findHeld lists what a resuming client holds, if that is tracked.
func (w *filteredWatch) findHeld(ctx context.Context) error {
	if !w.held.tracked() {
		return nil
	}
	_, err := w.config.Lister.Walk(ctx, w.query.MetadataOnly(), w.scope, w.version, w.noteHeld)
	return err
}

func (w *filteredWatch) noteHeld(_ codec.Shape, item codec.Item) error {
	w.held.add(item)
	return nil
}
