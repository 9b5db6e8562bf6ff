package watch

import (
	"cmp"
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// errScopeOutdated says that the caller no longer sees an object that the scope admits.
var errScopeOutdated = errors.New("the scope is out of date")

// deliver sends what an event of the API server means for this client, if anything.
func (w *filteredWatch) deliver(ctx context.Context, event codec.Event) error {
	w.gains = w.gains.notPassed(w.version)
	version := max(w.version, upstream.ParseVersion(event.ResourceVersion))
	if event.Type == watch.Bookmark {
		w.version = version
		return w.sendBookmark(event.Shape, plainBookmark)
	}

	selected := w.selects(event.Item)
	held := w.held.has(event.Item)
	// An object that stops matching the client's selector causes a DELETED, which reveals that it was written. So in a
	// watch across namespaces, the caller must still have access to its namespace.
	_, isNamespaceScope := w.scope.(decision.NamespaceScope)
	if selected || held && isNamespaceScope {
		if shown, err := w.stillVisible(ctx, event.Item); !shown {
			return cmp.Or(err, errScopeOutdated)
		}
	}
	w.version = version

	switch {
	case !selected && held:
		return w.sendDeletedForUnselected(ctx, event.Item)
	case !selected:
		return nil
	case !w.isNewToClient(event.Item):
		return w.send(event.Type, event.Shape, event.Item)
	case event.Type == watch.Deleted:
		return nil
	}
	return w.send(watch.Added, event.Shape, event.Item)
}

// selects reports whether a version of an object belongs in the watch.
func (w *filteredWatch) selects(item codec.Item) bool {
	if !w.scope.Admits(item.Namespace, item.Name, item.Labels) || w.gains.hide(item) {
		return false
	}
	return !w.shared || w.query.Matches(item)
}

// isNewToClient reports whether the client lacks a selected object, whatever the type of its event says.
func (w *filteredWatch) isNewToClient(item codec.Item) bool {
	if w.held.tracked() {
		return !w.held.has(item)
	}
	return w.gains.cover(item)
}

// stillVisible reports whether the caller may see an object right now. It runs just before each object is sent, because
// a slow decision or a slow client can leave the scope out of date.
func (w *filteredWatch) stillVisible(ctx context.Context, item codec.Item) (bool, error) {
	return w.rights.Shows(ctx, item.Namespace, item.Name, item.Labels)
}

// sendListed sends an object of a list as an ADDED.
func (w *filteredWatch) sendListed(ctx context.Context, shape codec.Shape, item codec.Item) error {
	if shown, err := w.stillVisible(ctx, item); !shown {
		return cmp.Or(err, errScopeChanged(nil))
	}
	return w.send(watch.Added, shape, item)
}

func (w *filteredWatch) send(eventType watch.EventType, shape codec.Shape, item codec.Item) error {
	if eventType == watch.Deleted {
		w.held.remove(item)
	} else {
		w.held.add(item)
	}
	return w.writer.send(codec.Event{Type: eventType, Shape: shape, Item: item})
}

// sendDeletedForUnselected sends a DELETED for an object that the write at the watch's version took out of the watch.
// That write may have made the object another tenant's. So like the API server, it sends the object as it was before
// the write, with the write's resourceVersion.
func (w *filteredWatch) sendDeletedForUnselected(ctx context.Context, departed codec.Item) error {
	scope := w.scope
	if _, isNamespaceScope := scope.(decision.NamespaceScope); isNamespaceScope {
		scope = decision.NamespaceScope{Namespaces: []string{departed.Namespace}}
	}
	sendDeleted := func(shape codec.Shape, before codec.Item) error {
		return w.send(watch.Deleted, shape, before.WithResourceVersion(shape.Encoding, w.version.String()))
	}
	listed, err := w.config.Lister.Walk(ctx, w.query.Named(departed.Name), scope, w.version-1, sendDeleted)
	if err != nil || listed.Count == 0 {
		return errScopeChanged(err)
	}
	return nil
}

type bookmarkType bool

const (
	plainBookmark     bookmarkType = false
	endsInitialEvents bookmarkType = true
)

// sendBookmark tells the client the watch's version, if it takes bookmarks.
func (w *filteredWatch) sendBookmark(shape codec.Shape, bookmark bookmarkType) error {
	if !w.query.Options.AllowWatchBookmarks {
		return nil
	}
	// The shape of a list infers the kind of its items from its own, which a CRD may name as it likes.
	if w.initial.Kind != "" && shape.APIVersion == w.query.Resource.GroupVersion().String() {
		shape.Kind = w.initial.Kind
	}
	version := cmp.Or(w.opaqueVersion, w.version.String())
	return w.writer.send(codec.Bookmark(shape, version, bookmark == endsInitialEvents))
}
