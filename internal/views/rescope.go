package views

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/wire"
)

func errViewChanged(cause error) error {
	return errors.Join(apierrors.NewResourceExpired("what you may see of this kind has changed. List again"), cause)
}

// errOutdated says that the present snapshot does not show an object that the view admits.
var errOutdated = errors.New("the view is out of date")

// current reports that the view was decided a moment ago, and that tenancy has not changed since.
func (wr *watcher) current() bool {
	return wr.store.Changed() == wr.changed && time.Since(wr.decided) < RecheckPeriod
}

// shows is the last test of an object before it is sent. Deciding may have taken long, or the client may have.
func (wr *watcher) shows(ctx context.Context, item wire.Item) (bool, error) {
	if wr.current() {
		return true, nil
	}
	return wr.Shows(ctx, filters.Object{Namespace: item.Namespace, Name: item.Name, Labels: item.Labels})
}

// recheck decides again unless the view is current, and brings the client to the new view.
func (wr *watcher) recheck(ctx context.Context) error {
	if wr.current() {
		return nil
	}
	wr.changed, wr.decided = wr.store.Changed(), time.Now()
	decision, err := wr.Redecide(ctx)
	if err != nil {
		return err
	}
	next := decision.View
	if decision.Action == filters.Filter && next.Across == wr.view.Across {
		// The events that are waiting may be of another tenant's time.
		if filters.Moved(wr.view, next) {
			return errViewChanged(nil)
		}
		if slices.Equal(next.Namespaces, wr.view.Namespaces) && (next.Across || next.String() == wr.view.String()) {
			return nil
		}
		if err := wr.rescope(ctx, next); err != nil {
			return errViewChanged(err)
		}
		// That took time, in which the view may have changed again.
		return wr.recheck(ctx)
	}
	if decision.Whole {
		return errViewChanged(nil)
	}
	// The next list will be refused, so an informer would keep whatever we did not take back now.
	_, err = wr.takeBack(ctx, filters.View{Across: wr.view.Across})
	return errViewChanged(err)
}

// rescope takes back what is lost as it stood at the client's revision, sends what is gained as it stands now,
// and follows the new view from the client's revision. So nothing is missed, and nothing is sent that the
// client had no right to at any time.
func (wr *watcher) rescope(ctx context.Context, next filters.View) error {
	shape, err := wr.takeBack(ctx, next)
	if err != nil {
		return err
	}
	g := gain{before: wr.view, after: next, present: sets.New[revision]()}
	wr.view = next
	s := wr.newScan(without(next, g.before), 0, func(shape wire.Shape, item wire.Item) error {
		if g.before.Admits(item.Namespace, item.Name, item.Labels) {
			return nil
		}
		version := parseRevision(item.ResourceVersion)
		// A later version comes with the stream, in order. Sent now, it would let the client resume past other events.
		if g.present.Insert(version); version > wr.at {
			return nil
		}
		return wr.add(ctx, shape, item)
	})
	if !next.Across || len(s.view.Namespaces) > 0 {
		if err := s.run(ctx); err != nil {
			return err
		}
		shape, g.at = s.head.Shape, s.from.Revision
		wr.gains = append(wr.gains, g)
	}
	// Those events carried their objects' own, older revisions. This puts the client back where it was.
	if err := wr.bookmark(shape); err != nil {
		return err
	}
	return wr.subscribe(ctx, false)
}

// takeBack sends a DELETED for each object that the client holds and the next view lacks, and notes which are left.
func (wr *watcher) takeBack(ctx context.Context, next filters.View) (wire.Shape, error) {
	s := wr.newScan(without(wr.view, next), wr.at, func(shape wire.Shape, item wire.Item) error {
		switch {
		case wr.gains.hide(item):
			return nil
		case next.Admits(item.Namespace, item.Name, item.Labels):
			return wr.hold(shape, item)
		}
		return wr.send(watch.Deleted, shape, item)
	})
	if !next.Across {
		// Even an exact selector cannot tell which versions a gain hides.
		wr.held = sets.New[string]()
	} else if len(s.view.Namespaces) == 0 {
		return wire.Shape{}, nil
	}
	err := s.run(ctx)
	return s.head.Shape, err
}

// without leaves the whole namespaces out of a view that another has too.
func without(view, other filters.View) filters.View {
	view.Namespaces = slices.DeleteFunc(slices.Clone(view.Namespaces), func(namespace string) bool { return other.Admits(namespace, "", nil) })
	return view
}

// sendDeparture reports an object that a write took out of the view. Like the API server, it sends the object
// as it was before that write, which may have made it another tenant's.
func (wr *watcher) sendDeparture(ctx context.Context, name string) error {
	byName := *wr.read
	byName.options.FieldSelector = fields.OneTermEqualSelector("metadata.name", name)
	s := byName.newScan(wr.view, wr.at-1, func(shape wire.Shape, item wire.Item) error { return wr.send(watch.Deleted, shape, item) })
	if err := s.run(ctx); err != nil || s.count == 0 {
		return errViewChanged(err)
	}
	return wr.bookmark(s.head.Shape)
}
