package tenancy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Term selects the objects that match all of its parts. A part left nil matches everything.
type Term struct {
	Labels  labels.Requirements
	Names   sets.Set[string]
	Pattern *regexp.Regexp
	// Source is the object and field that grant this.
	Source string
}

// Matches tests one object.
func (t Term) Matches(name string, set labels.Labels) bool {
	for i := range t.Labels {
		if !t.Labels[i].Matches(set) {
			return false
		}
	}
	return (t.Names == nil || t.Names.Has(name)) && (t.Pattern == nil || t.Pattern.MatchString(name))
}

// String differs between terms that select differently. Names and patterns are quoted, and no label selector has a
// quote.
func (t Term) String() string {
	var parts []string
	for i := range t.Labels {
		parts = append(parts, t.Labels[i].String())
	}
	if t.Names != nil {
		parts = append(parts, fmt.Sprintf("named %q", sets.List(t.Names)))
	}
	if t.Pattern != nil {
		parts = append(parts, fmt.Sprintf("named like %q", t.Pattern))
	}
	if parts == nil {
		// Two words, since one would also spell the selector for a label of that name.
		return "all objects"
	}
	return strings.Join(parts, ",")
}

// Selection is a union of terms. An empty one selects nothing.
type Selection []Term

// Match returns the first term that selects the object.
func (s Selection) Match(name string, set labels.Labels) (Term, bool) {
	for _, term := range s {
		if term.Matches(name, set) {
			return term, true
		}
	}
	return Term{}, false
}

// Matches reports whether any term selects the object.
func (s Selection) Matches(name string, set labels.Labels) bool {
	_, ok := s.Match(name, set)
	return ok
}

// String differs between selections that select differently, so it can be a key.
func (s Selection) String() string {
	terms := make([]string, len(s))
	for i, term := range s {
		terms[i] = term.String()
	}
	slices.Sort(terms)
	return strings.Join(slices.Compact(terms), " | ")
}

// within narrows each term to the objects that also meet the requirements.
func (s Selection) within(requirements labels.Requirements, source string) Selection {
	narrowed := slices.Clone(s)
	for i := range narrowed {
		narrowed[i].Labels = slices.Concat(s[i].Labels, requirements)
		narrowed[i].Source = source + ", within " + s[i].Source
	}
	return narrowed
}

// maxPushdownBytes keeps a request well within what the API server and a load balancer before it take as a URL.
// Another tenant's ProxySetting can add to a user's selection, and must not make their requests fail.
const maxPushdownBytes = 8 << 10

// Pushdown returns a label selector of bounded length which misses nothing of the selection, and whether it selects
// nothing else.
func (s Selection) Pushdown() (pushdown labels.Requirements, exact bool) {
	// A term is cut before the terms are compared, which takes time for each pair of requirements.
	short := slices.Clone(s)
	complete := true
	for i, term := range s {
		short[i].Labels = shortened(term.Labels)
		complete = complete && len(short[i].Labels) == len(term.Labels)
	}
	cover, exact := short.cover()
	pushdown = shortened(cover)
	return pushdown, exact && complete && len(pushdown) == len(cover)
}

// maxPushdownRequirements is far more than a selector that a person writes has.
const maxPushdownRequirements = 32

// shortened leaves out the requirements that do not fit into a request. What remains can only select more.
func shortened(requirements labels.Requirements) labels.Requirements {
	var kept labels.Requirements
	room := maxPushdownBytes
	for _, requirement := range requirements[:min(len(requirements), maxPushdownRequirements)] {
		length := len(requirement.String())
		if length <= room {
			kept = append(kept, requirement)
			room -= length
		}
	}
	return kept
}

// cover returns the narrowest label selector that we can find which misses nothing of the selection,
// and whether it selects nothing else.
func (s Selection) cover() (pushdown labels.Requirements, exact bool) {
	if len(s) == 0 {
		return nil, false
	}
	widened := 0
	for _, first := range s[0].Labels {
		values := sets.New[string]()
		same := true
		covered := true
		for _, term := range s {
			if slices.ContainsFunc(term.Labels, first.Equal) {
				values.Insert(first.ValuesUnsorted()...)
				continue
			}
			same = false
			i := slices.IndexFunc(term.Labels, func(r labels.Requirement) bool {
				return r.Key() == first.Key() && listsValues(r)
			})
			covered = i >= 0 && listsValues(first)
			if !covered {
				break
			}
			values.Insert(term.Labels[i].ValuesUnsorted()...)
		}
		if same {
			pushdown = append(pushdown, first)
			continue
		}
		merged, err := labels.NewRequirement(first.Key(), selection.In, sets.List(values))
		if covered && err == nil {
			pushdown = append(pushdown, *merged)
			widened++
		}
	}
	// Terms that differ in the values of one key alone add up to exactly the cover.
	return pushdown, widened <= 1 && !slices.ContainsFunc(s, func(t Term) bool {
		return t.Names != nil || t.Pattern != nil || len(t.Labels) != len(pushdown) || len(s) > 1 && repeatsKey(t.Labels)
	})
}

func listsValues(r labels.Requirement) bool {
	return r.Operator() == selection.In || r.Operator() == selection.Equals || r.Operator() == selection.DoubleEquals
}

func repeatsKey(requirements labels.Requirements) bool {
	keys := sets.New[string]()
	for _, r := range requirements {
		keys.Insert(r.Key())
	}
	return len(keys) < len(requirements)
}

// labelIn selects by a label's value. It returns false for what cannot be a label, which no object has.
func labelIn(key string, values ...string) (labels.Requirement, bool) {
	operator := selection.In
	if len(values) == 1 {
		operator = selection.Equals
	}
	requirement, err := labels.NewRequirement(key, operator, values)
	if err != nil {
		return labels.Requirement{}, false
	}
	return *requirement, true
}
