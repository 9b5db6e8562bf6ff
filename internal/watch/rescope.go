package watch

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/history"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// errScopeChanged is the 410 for a client that cannot be brought to its new scope. The cause is for the log.
func errScopeChanged(cause error) error {
	return errors.Join(apierrors.NewResourceExpired("what you may see of this resource has changed. List again"), cause)
}

// recheck authenticates and decides again if that is due, and brings the client to the scope that results.
// That takes time, in which another check may become due.
func (w *filteredWatch) recheck(ctx context.Context) error {
	for w.schedule.StartCheckIfDue() {
		if w.config.Store.Restores() != w.restores {
			return history.ErrRestored()
		}
		if err := w.caller.Reauthenticate(ctx); err != nil {
			return err
		}
		decided, err := w.rights.Redecide(ctx)
		if err != nil {
			return err
		}
		switch compare(w.initial.Action, w.scope, decided) {
		case unchanged:
			return nil
		case rescoped:
			if err := w.rescope(ctx, decided.Scope); err != nil {
				return errScopeChanged(err)
			}
		case mustRelist:
			return errScopeChanged(nil)
		case withdrawn:
			// The next list will be refused, so an informer would keep whatever we do not take back now.
			_, err := w.sendDeletedForLost(ctx, emptied(w.scope))
			return errScopeChanged(err)
		}
	}
	return nil
}

// change is what a new decision means for an open watch.
type change int

const (
	unchanged change = iota
	// rescoped means that events can bring the client to its new scope.
	rescoped
	// mustRelist means that they cannot, but a new list will.
	mustRelist
	// withdrawn means that the caller no longer gets a scope of this sort.
	withdrawn
)

// compare tells what a new decision means for a watch that began with an action, and is at a scope.
func compare(began decision.Action, current decision.Scope, decided decision.Decision) change {
	switch {
	case decided.Action == decision.Absent && began == decision.Absent:
		return unchanged
	case decided.Unfiltered:
		return mustRelist
	case decided.Action != decision.Filter:
		return withdrawn
	}
	before, wasNamespaceScope := current.(decision.NamespaceScope)
	after, isNamespaceScope := decided.Scope.(decision.NamespaceScope)
	switch {
	case wasNamespaceScope != isNamespaceScope:
		return withdrawn
	case isNamespaceScope && after.MovedSince(before):
		// The events that are waiting may be from another tenant's time.
		return mustRelist
	case isNamespaceScope && slices.Equal(before.Namespaces, after.Namespaces):
		return unchanged
	case !isNamespaceScope && current.String() == decided.Scope.String():
		return unchanged
	}
	return rescoped
}

// rescope takes back what is lost as it stood at the client's version, sends what is gained as it stands now, and then
// follows the new scope from the client's version. So the client misses nothing, and gets nothing it had no right to.
func (w *filteredWatch) rescope(ctx context.Context, next decision.Scope) error {
	lostShape, err := w.sendDeletedForLost(ctx, next)
	if err != nil {
		return err
	}
	before := w.scope
	w.scope = next
	shape, err := w.sendGained(ctx, before)
	if err != nil {
		return err
	}
	if shape.Kind == "" {
		shape = lostShape
	}
	// The DELETED and ADDED events above carried their objects' own, older resourceVersions. A bookmark restores the
	// client's position. A client that takes no bookmarks may get a 410 if it resumes before its next event.
	if err := w.sendBookmark(shape, plainBookmark); err != nil {
		return err
	}
	return w.subscribe(ctx)
}

// sendDeletedForLost sends a DELETED for each object that the client holds and the next scope lacks. It returns the
// shape of the list that it read, if it read one.
func (w *filteredWatch) sendDeletedForLost(ctx context.Context, next decision.Scope) (codec.Shape, error) {
	if w.opaqueVersion != "" {
		return codec.Shape{}, errors.New("what the client holds cannot be listed at a version that is no number")
	}
	candidates, mayHaveAny := difference(w.scope, next)
	if !mayHaveAny {
		return codec.Shape{}, nil
	}
	if _, selects := next.(decision.SelectionScope); selects {
		// Once a selection has changed, an event's type no longer says whether the client holds the object, so from
		// here on the held objects are tracked. The list below has all of the old scope, and fills them in.
		w.held = trackHeldObjects()
	}
	listed, err := w.walk(ctx, candidates, w.version, func(shape codec.Shape, item codec.Item) error {
		switch {
		case w.gains.hide(item):
			return nil
		case next.Admits(item.Namespace, item.Name, item.Labels):
			return w.noteHeld(shape, item)
		}
		return w.send(watch.Deleted, shape, item)
	})
	return listed.Head.Shape, err
}

// sendGained lists the objects that the scope has and an earlier scope lacked, and records the gain. It sends an ADDED
// for each that was last written at or before the watch's version. Newer objects arrive later, with their own events.
// It returns the shape of the list that it read, if it read one.
func (w *filteredWatch) sendGained(ctx context.Context, before decision.Scope) (codec.Shape, error) {
	candidates, mayHaveAny := difference(w.scope, before)
	if !mayHaveAny {
		return codec.Shape{}, nil
	}
	present := sets.New[upstream.Version]()
	listed, err := w.walk(ctx, candidates, 0, func(shape codec.Shape, item codec.Item) error {
		if before.Admits(item.Namespace, item.Name, item.Labels) {
			return nil
		}
		version := upstream.ParseVersion(item.ResourceVersion)
		present.Insert(version)
		if version > w.version {
			// This version comes with the events, in order. Sent now, it would let the client resume past other events.
			return nil
		}
		return w.sendListed(ctx, shape, item)
	})
	w.gains = append(w.gains, gain{before: before, after: w.scope, version: listed.Version, present: present})
	return listed.Head.Shape, err
}

// difference returns a scope that holds all that one scope has and another lacks, and false if that is surely nothing.
// Selections cannot be subtracted, so for those it returns the whole first scope.
func difference(scope, other decision.Scope) (decision.Scope, bool) {
	namespaces, isNamespaceScope := scope.(decision.NamespaceScope)
	if !isNamespaceScope {
		return scope, true
	}
	others, _ := other.(decision.NamespaceScope)
	rest := namespaces.Without(others)
	return rest, len(rest.Namespaces) > 0
}

// emptied returns a scope of the same type that admits nothing.
func emptied(scope decision.Scope) decision.Scope {
	if _, isNamespaceScope := scope.(decision.NamespaceScope); isNamespaceScope {
		return decision.NamespaceScope{}
	}
	return decision.SelectionScope{}
}
