package views

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/wire"
)

// gain is a widening of an open watch. The watch may be at a revision from long before it, and must go on from
// there to miss nothing of the old view. So until it has passed the gain, it shows of what was gained only
// the versions that were still there at the gain.
type gain struct {
	before, after filters.View
	at            revision
	// present holds the revisions of those versions.
	present sets.Set[revision]
}

// covers reports a version that was written before the gain, and that only the gain admits.
func (g gain) covers(item wire.Item) bool {
	return parseRevision(item.ResourceVersion) <= g.at &&
		g.after.Admits(item.Namespace, item.Name, item.Labels) && !g.before.Admits(item.Namespace, item.Name, item.Labels)
}

// gains are those that a watch has yet to pass.
type gains []gain

func (gs gains) cover(item wire.Item) bool {
	return slices.ContainsFunc(gs, func(g gain) bool { return g.covers(item) })
}

// hide reports a version that was gone before the caller had a right to it.
func (gs gains) hide(item wire.Item) bool {
	return slices.ContainsFunc(gs, func(g gain) bool { return g.covers(item) && !g.present.Has(parseRevision(item.ResourceVersion)) })
}

func (gs gains) after(at revision) gains {
	return slices.DeleteFunc(gs, func(g gain) bool { return g.at <= at })
}
