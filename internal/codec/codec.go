// Package codec takes the API server's lists, objects and watch events apart into items, and puts them together
// again. It reads only an item's metadata and keeps its bytes, so it works on kinds that it has never heard of.
package codec

import (
	"fmt"
	"mime"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// Encoding is a media type that we can filter.
type Encoding string

// The encodings. YAML is read from the API server as JSON.
const (
	JSON     = Encoding(runtime.ContentTypeJSON)
	YAML     = Encoding(runtime.ContentTypeYAML)
	Protobuf = Encoding(runtime.ContentTypeProtobuf)
)

// EncodingOf reads the Content-Type of a reply.
func EncodingOf(contentType string) (Encoding, error) {
	mediaType, _, _ := mime.ParseMediaType(contentType)
	if encoding := Encoding(mediaType); encoding == JSON || encoding == Protobuf {
		return encoding, nil
	}
	return "", fmt.Errorf("cannot filter a reply of type %q", contentType)
}

const tableKind = "Table"

// Shape is what the items of one reply have in common.
type Shape struct {
	Encoding Encoding
	// APIVersion and Kind are those of one item. The items of a Table are its rows, and their kind is Table.
	APIVersion, Kind string
	// Columns are a Table's column definitions.
	Columns []byte
}

func (s Shape) isTable() bool { return s.Kind == tableKind && isMetaGroup(s.APIVersion) }

func (s Shape) itemsKey() string {
	if s.isTable() {
		return "rows"
	}
	return "items"
}

func isMetaGroup(apiVersion string) bool {
	return apiVersion == "meta.k8s.io/v1" || apiVersion == "meta.k8s.io/v1beta1"
}

// Item is one object, or one row of a Table.
type Item struct {
	Namespace, Name, ResourceVersion string
	Labels                           labels.Set
	raw                              []byte
	// typed is true when raw holds its own kind, which the JSON items of built-in lists do not.
	typed bool
}

// labelSize is what one label takes in a map, beside its text.
const labelSize = 80

// Size returns about how much memory the item takes.
func (i Item) Size() int { return len(i.raw) + len(i.Labels)*labelSize }

// Head is all of a list but its items.
type Head struct {
	Shape
	ResourceVersion, Continue string
	listKind                  string
}

// Event is one event of a watch.
type Event struct {
	Type watch.EventType
	Shape
	Item
}
