package watch

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/recheck"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// An aggregated API may have resourceVersions that are no numbers. Nothing tells which of two is the later. So a watch
// of such a resource shares no cache, resumes only from a version that this replica sent, and ends with 410 when its
// scope changes.

func (w *filteredWatch) resumeOpaque(ctx context.Context) error {
	w.opaqueVersion = w.query.Options.ResourceVersion
	if err := w.config.History.AdmitOpaque(w.initial, w.opaqueVersion); err != nil {
		return err
	}
	w.chooseSource(false)
	return w.findHeld(ctx)
}

// followOpaque is follow, straight from a watch of the API.
func (w *filteredWatch) followOpaque(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w.shared = false
	source := w.source()
	reply, err := w.config.Client.Fetch(ctx, source.watchFrom(w.opaqueVersion, timeoutOf(w.query)), source.accept)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	w.caches.open.Add(1)
	defer w.caches.open.Add(-1)

	events := make(chan codec.Event)
	ended := make(chan error, 1)
	go func() {
		ended <- reply.ReadEvents(func(event codec.Event) error {
			select {
			case events <- event:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}()
	ticker := time.NewTicker(recheck.Period)
	defer ticker.Stop()
	err = w.writer.start(reply.Encoding)
	for err == nil {
		if err := w.writer.flush(); err != nil {
			return err
		}
		select {
		case event := <-events:
			err = w.deliverOpaque(ctx, event)
		case <-ticker.C:
			w.schedule.MakeDue()
			err = w.recheck(ctx)
		case err = <-ended:
		case <-w.config.Draining:
			return nil
		}
	}
	return err
}

func (w *filteredWatch) deliverOpaque(ctx context.Context, event codec.Event) error {
	if err := w.recheck(ctx); err != nil {
		return err
	}
	if event.Type != watch.Bookmark && !w.selects(event.Item) {
		if w.held.has(event.Item) {
			// A write took the object out of the scope, and its version before that write cannot be read.
			return errScopeChanged(nil)
		}
		return nil
	}
	w.opaqueVersion = cmp.Or(event.ResourceVersion, w.opaqueVersion)
	if upstream.IsOpaque(w.opaqueVersion) {
		w.config.History.NoteServed(w.initial, w.opaqueVersion)
	}
	if event.Type == watch.Bookmark {
		return w.sendBookmark(event.Shape, plainBookmark)
	}
	if shown, err := w.stillVisible(ctx, event.Item); !shown {
		return cmp.Or(err, errScopeChanged(nil))
	}
	return w.send(event.Type, event.Shape, event.Item)
}
