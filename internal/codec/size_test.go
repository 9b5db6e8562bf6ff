package codec

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestCheckSize(t *testing.T) {
	const limit = 20
	for _, row := range []struct{ name, document, refusal string }{
		{"nothing", "", ""},
		{"JSON at the limit", "[" + strings.Repeat("{},", 8) + "{}]", ""},
		{"JSON past it", "[" + strings.Repeat("{},", 9) + "0]", "has 21 keys, values and brackets"},
		{"a long string is one token", `{"a":"` + strings.Repeat(`{\"b\":[&x *x]},`, 100) + `"}`, ""},
		{"YAML at the limit", "a: " + strings.Repeat("b", 37), ""},
		{"YAML past it", "a: " + strings.Repeat("b", 39), "over 40 bytes"},
		{"JSON that is cut short", `["` + strings.Repeat("b", 40) + `",`, "over 40 bytes"},
		{"two JSON values that are YAML", `0 "k: [` + strings.Repeat("{a},", 10) + `] #"`, "over 40 bytes"},
		{"JSON that ends with a newline", `"` + strings.Repeat("b", 40) + "\"\n", ""},
		{"an alias", "a: &x [1]\nb: *x", "aliases"},
		{"an alias after JSON", `{"a":[1,&x [1],*x]}`, "aliases"},
		{"YAML with a wildcard", `a: "*"`, ""},
		{"protobuf has no aliases", protobufMagic + "&*", ""},
		{"protobuf past the limit", protobufMagic + strings.Repeat("\n\x00", 19), "over 40 bytes"},
	} {
		err := CheckSize([]byte(row.document), limit)
		isRefused := apierrors.IsRequestEntityTooLargeError(err) && strings.Contains(err.Error(), row.refusal)
		if row.refusal == "" && err != nil || row.refusal != "" && !isRefused {
			t.Errorf("%s: %v", row.name, err)
		}
	}
}
