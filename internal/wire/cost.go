package wire

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// ReadCost is how many times its size an item takes on its way through: a buffer that has doubled, and a copy.
	ReadCost = 3
	// YAML is made from a decoded tree, and every other byte may start a line that is indented by its depth.
	yamlTreeCost, yamlLevelCost = 32, 3
	// labelSize is what one label takes in a map, beside its text.
	labelSize = 80
)

// Size returns about how much memory the item takes.
func (i Item) Size() int { return len(i.raw) + len(i.Labels)*labelSize }

// Cost returns how much memory an item may take on its way to the client.
func (f Format) Cost(shape Shape, item Item) int64 {
	if f.Encoding(shape) == YAML {
		return int64(item.Size()) * int64(yamlTreeCost+yamlLevelCost*depthOf(item.raw))
	}
	return int64(item.Size()) * ReadCost
}

func depthOf(data []byte) (depth int) {
	for d := jsontext.NewDecoder(bytes.NewBuffer(data), lenient...); ; depth = max(depth, d.StackDepth()) {
		if _, err := d.ReadToken(); err != nil {
			return depth
		}
	}
}
