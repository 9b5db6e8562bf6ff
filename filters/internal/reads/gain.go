package reads

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/policy"
)

// gain is a widening of an open watch. The watch may be at a resourceVersion from long before it, and must go on from
// there to miss nothing of the old scope. So until it has passed the gain, it shows of what was gained only
// the versions that were still there at the gain.
type gain struct {
	before, after policy.Scope
	at            resourceVersion
	// present holds the resourceVersions of those versions.
	present sets.Set[resourceVersion]
}

// covers reports a version that was written before the gain, and that only the gain admits.
func (g gain) covers(item codec.Item) bool {
	return parseResourceVersion(item.ResourceVersion) <= g.at &&
		g.after.Admits(item.Namespace, item.Name, item.Labels) && !g.before.Admits(item.Namespace, item.Name, item.Labels)
}

// gains are those that a watch has yet to pass.
type gains []gain

func (gs gains) cover(item codec.Item) bool {
	return slices.ContainsFunc(gs, func(g gain) bool { return g.covers(item) })
}

// hide reports a version that was gone before the caller had a right to it.
func (gs gains) hide(item codec.Item) bool {
	return slices.ContainsFunc(gs, func(g gain) bool { return g.covers(item) && !g.present.Has(parseResourceVersion(item.ResourceVersion)) })
}

func (gs gains) after(at resourceVersion) gains {
	return slices.DeleteFunc(gs, func(g gain) bool { return g.at <= at })
}
