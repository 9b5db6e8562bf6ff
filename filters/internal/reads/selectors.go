package reads

import (
	"net/url"
	"slices"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/policy"
)

// selectors narrows the caller's selectors to a scope, as far as selectors can.
// It reports whether they say all of the scope, which for one across namespaces they never do.
func (rd *read) selectors(scope policy.Scope) (query url.Values, exact bool) {
	byLabel, byField := rd.options.LabelSelector, rd.options.FieldSelector
	terms := scope.Selection
	switch {
	case scope.AllNamespaces:
	case len(terms) == 0:
		// An empty answer still needs the kind's columns and version, so ask for one unlikely name.
		byField = and(byField, fields.OneTermEqualSelector("metadata.name", noName))
	default:
		var pushdown labels.Requirements
		pushdown, exact = terms.Pushdown()
		byLabel = byLabel.Add(pushdown...)
		if len(terms) == 1 && len(terms[0].Names) == 1 && byField.Empty() {
			byField = fields.OneTermEqualSelector("metadata.name", terms[0].Names.UnsortedList()[0])
		}
	}
	query = url.Values{}
	if !byLabel.Empty() {
		query.Set("labelSelector", byLabel.String())
	}
	if !byField.Empty() {
		query.Set("fieldSelector", byField.String())
	}
	if shard := rd.options.ShardSelector; shard != "" {
		query.Set("shardSelector", shard)
	}
	return query, exact
}

// selectsByMetadata reports that we can apply the caller's selectors ourselves. What other fields mean depends on the kind.
func (rd *read) selectsByMetadata() bool {
	return rd.options.ShardSelector == "" && !slices.ContainsFunc(rd.options.FieldSelector.Requirements(), func(r fields.Requirement) bool {
		return r.Field != "metadata.name" && r.Field != "metadata.namespace"
	})
}

func (rd *read) matches(item codec.Item) bool {
	byField := rd.options.FieldSelector
	return rd.options.LabelSelector.Matches(item.Labels) &&
		(byField.Empty() || byField.Matches(fields.Set{"metadata.name": item.Name, "metadata.namespace": item.Namespace}))
}
