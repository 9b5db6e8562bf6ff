package access

import (
	"crypto/sha256"
	"maps"
	"slices"
	"strconv"
)

// Key is a digest of all that an authorizer could tell two users apart by.
type Key [sha256.Size]byte

// Key identifies the user in caches.
func (w *UserAccess) Key() Key {
	if w.key == nil {
		var text []byte
		add := func(values ...string) { text = appendTexts(text, values...) }
		add(w.User.GetName(), w.User.GetUID())
		add(w.User.GetGroups()...)
		add(strconv.Itoa(len(w.Acting.GetGroups())))
		for _, key := range slices.Sorted(maps.Keys(w.User.GetExtra())) {
			add(key)
			add(w.User.GetExtra()[key]...)
		}
		w.key = new(Key(sha256.Sum256(text)))
	}
	return *w.key
}

// With returns the key of the user together with some texts, so that a cache need not keep those.
func (k Key) With(values ...string) Key {
	return sha256.Sum256(appendTexts(append(make([]byte, 0, 256), k[:]...), values...))
}

// appendTexts writes no two lists alike.
func appendTexts(text []byte, values ...string) []byte {
	for _, value := range values {
		text = append(append(strconv.AppendInt(text, int64(len(value)), 10), ':'), value...)
	}
	return append(text, ';')
}
