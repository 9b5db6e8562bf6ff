package access

import (
	"hash/maphash"
	"iter"
	"maps"
	"slices"
)

const shardCount = 128

var hashSeed = maphash.MakeSeed()

// cowMap is a map that is safe to copy: a write clones one shard and leaves earlier copies as they were.
// That lets one edit make a new Snapshot without rebuilding the rest. The zero value is empty.
type cowMap[K comparable, V any] struct {
	shards *[shardCount]map[K]V
}

func shardOf[K comparable](key K) uint64 { return maphash.Comparable(hashSeed, key) % shardCount }

func (m cowMap[K, V]) lookup(key K) (value V, ok bool) {
	if m.shards != nil {
		value, ok = m.shards[shardOf(key)][key]
	}
	return value, ok
}

func (m cowMap[K, V]) get(key K) V {
	value, _ := m.lookup(key)
	return value
}

func (m cowMap[K, V]) all() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		if m.shards == nil {
			return
		}
		for _, shard := range m.shards {
			for key, value := range shard {
				if !yield(key, value) {
					return
				}
			}
		}
	}
}

func (m *cowMap[K, V]) set(key K, value V) { m.writable(key)[key] = value }

func (m *cowMap[K, V]) remove(key K) { delete(m.writable(key), key) }

func (m *cowMap[K, V]) writable(key K) map[K]V {
	var shards [shardCount]map[K]V
	if m.shards != nil {
		shards = *m.shards
	}
	i := shardOf(key)
	if shards[i] = maps.Clone(shards[i]); shards[i] == nil {
		shards[i] = map[K]V{}
	}
	m.shards = &shards
	return shards[i]
}

// index maps a key to a sorted set of names.
type index[K comparable] struct{ cowMap[K, []string] }

func (x *index[K]) put(key K, name string, present bool) {
	names := x.get(key)
	i, found := slices.BinarySearch(names, name)
	switch {
	case found == present:
	case present:
		x.set(key, slices.Concat(names[:i], []string{name}, names[i:]))
	case len(names) == 1:
		x.remove(key)
	default:
		x.set(key, slices.Concat(names[:i], names[i+1:]))
	}
}
