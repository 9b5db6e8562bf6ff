package codec

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// A document that is decoded whole takes up to a few hundred bytes of memory for each key, value and bracket in it, and
// the memory guard cannot interrupt the decoding. So a body of 3 MiB that a tenant has filled with tiny objects could
// take all the memory of a server. Code that decodes what a tenant wrote calls CheckSize first.

const (
	// MaxTokens is the limit where a tenant's documents are decoded one at a time. It is meant to leave room for
	// the largest CRDs.
	MaxTokens = 200_000
	// MaxTokensInParallel is the limit where several are held at a time. It holds a node with 9,000 labels.
	MaxTokensInParallel = 50_000
)

// CheckSize fails with 413 if a document has more than a number of tokens. It also refuses YAML that may have aliases,
// since those make a document far larger than it looks.
func CheckSize(document []byte, maxTokens int) error {
	tokens, isJSON := CountTokens(document)
	isYAML := !isJSON && !bytes.HasPrefix(document, []byte(protobufMagic))
	switch {
	case isJSON && tokens > maxTokens:
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf(
			"the object has %d keys, values and brackets as JSON, and tenantgate reads at most %d. Make it smaller, or ask an administrator",
			tokens, maxTokens))
	case tokens > maxTokens:
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf(
			"the body has over %d bytes, and is not JSON. Send it as JSON", maxTokens*bytesPerToken))
	case isYAML && bytes.ContainsRune(document, '&') && bytes.ContainsRune(document, '*'):
		return apierrors.NewRequestEntityTooLargeError(
			"the body has both & and *, so it may have YAML aliases of any size. Send it as JSON")
	}
	return nil
}

// bytesPerToken is the least that a value takes in YAML or protobuf.
const bytesPerToken = 2

// CountTokens counts the keys, values and brackets in JSON. For any other document it returns an upper bound.
func CountTokens(document []byte) (tokens int, isJSON bool) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(document), lenient...)
	for {
		if _, err := decoder.ReadToken(); err != nil {
			break
		}
		tokens++
		if decoder.StackDepth() > 0 {
			continue
		}
		// JSON is one value. Several values in a row can mean something else to a parser of YAML.
		if _, err := decoder.ReadToken(); errors.Is(err, io.EOF) {
			return tokens, true
		}
		break
	}
	return len(document) / bytesPerToken, false
}
