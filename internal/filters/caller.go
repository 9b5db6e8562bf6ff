// Package filters holds the rules: what a request may see, and what a write may change.
// The proxy, the webhook, the self-reviews and explain all ask it, so they cannot disagree.
package filters

import (
	"crypto/sha256"
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/tenantgate/tenantgate/internal/tenancy"
)

// Caller is a user at one snapshot.
type Caller struct {
	*tenancy.Standing
	// Acting is the user as the API server will see them, which flags may leave with fewer groups.
	Acting user.Info

	key         *Key
	rbacChanged *time.Time
	// lapses is when the first of the reviews that were made for this value will.
	lapses time.Time
}

// NewCaller looks up a user whom the API server sees as they are.
func NewCaller(snapshot *tenancy.Snapshot, u user.Info) *Caller {
	return &Caller{Standing: snapshot.Standing(u), Acting: u, lapses: time.Now().Add(reviewTTL)}
}

// At returns the same caller at a later snapshot.
func (c *Caller) At(snapshot *tenancy.Snapshot) *Caller {
	later := NewCaller(snapshot, c.User)
	later.Acting, later.key = c.Acting, c.key
	return later
}

// Current reports whether what was decided for this value would still be decided.
func (c *Caller) Current(snapshot *tenancy.Snapshot) bool {
	return snapshot == c.Snapshot && time.Now().Before(c.lapses)
}

func (c *Caller) relyUntil(lapses time.Time) {
	if lapses.Before(c.lapses) {
		c.lapses = lapses
	}
}

// Key is a digest of all that an authorizer could tell two users apart by.
type Key [sha256.Size]byte

// Key identifies the caller in caches.
func (c *Caller) Key() Key {
	if c.key == nil {
		var text []byte
		add := func(values ...string) { text = appendTexts(text, values...) }
		add(c.User.GetName(), c.User.GetUID())
		add(c.User.GetGroups()...)
		add(strconv.Itoa(len(c.Acting.GetGroups())))
		for _, key := range slices.Sorted(maps.Keys(c.User.GetExtra())) {
			add(key)
			add(c.User.GetExtra()[key]...)
		}
		c.key = new(Key(sha256.Sum256(text)))
	}
	return *c.key
}

// appendTexts writes no two lists alike.
func appendTexts(text []byte, values ...string) []byte {
	for _, value := range values {
		text = append(append(strconv.AppendInt(text, int64(len(value)), 10), ':'), value...)
	}
	return append(text, ';')
}

// rightsChanged returns when RBAC last changed in a way that could bear on a request in the namespace.
func (c *Caller) rightsChanged(namespace string) time.Time {
	if c.rbacChanged == nil {
		c.rbacChanged = new(c.ClusterRBACChanged())
	}
	if namespace == "" {
		return *c.rbacChanged
	}
	return c.Snapshot.RBACChanged(namespace, *c.rbacChanged)
}
