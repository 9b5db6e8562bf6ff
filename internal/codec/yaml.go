package codec

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"
)

const (
	// maxIndentation bounds the levels of all lines of one object, since YAML grows with the square of its nesting.
	maxIndentation = 16 << 20
	// Past largeYAML, the tree that YAML is made from is large too, so few are made at a time.
	largeYAML = 64 << 10
)

var largeConversions = make(chan struct{}, 2)

func toYAML(data []byte) ([]byte, error) {
	if len(data) > largeYAML {
		if CheckSize(data, MaxTokens) != nil {
			return nil, apierrors.NewRequestEntityTooLargeError(
				"an object has too many values to be sent as YAML. Ask for JSON")
		}
		largeConversions <- struct{}{}
		defer func() { <-largeConversions }()
	}
	if indentation(data) > maxIndentation {
		return nil, apierrors.NewRequestEntityTooLargeError(
			"an object is nested too deeply to be sent as YAML. Ask for JSON")
	}
	return yaml.JSONToYAML(data)
}

// indentation counts a line for each token, and for each place where a string could be broken.
func indentation(data []byte) (levels int) {
	d := jsontext.NewDecoder(bytes.NewBuffer(data), lenient...)
	for start := int64(0); ; start = d.InputOffset() {
		if _, err := d.ReadToken(); err != nil {
			return levels
		}
		token := data[start:d.InputOffset()]
		levels += d.StackDepth() * (1 + bytes.Count(token, []byte(" "))/8 + bytes.Count(token, []byte(`\`)))
	}
}
