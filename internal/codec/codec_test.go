package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
)

func encode(t testing.TB, encoding Encoding, object runtime.Object) []byte {
	t.Helper()
	serializer, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), string(encoding))
	data, err := runtime.Encode(scheme.Codecs.EncoderForVersion(serializer.Serializer, corev1.SchemeGroupVersion), object)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func decode(t testing.TB, data []byte) runtime.Object {
	t.Helper()
	object, _, err := scheme.Codecs.UniversalDeserializer().Decode(data, nil, nil)
	if err != nil {
		t.Fatalf("%q: %v", data, err)
	}
	return object
}

func configMap(tenant, text string) corev1.ConfigMap {
	return corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "c", Namespace: tenant, ResourceVersion: "7", Labels: map[string]string{"tenant": tenant}, Annotations: map[string]string{text: text}},
		Data:       map[string]string{text: text},
	}
}

// keepA filters a list to tenant a. Where it can, it streams after some items, or with zero never.
func keepA(encoding Encoding, data []byte, streamAfter int) ([]byte, error) {
	format, _ := Negotiate(string(encoding), url.Values{}, false)
	list := format.NewList()
	defer list.Close()
	var out bytes.Buffer
	head, err := ReadList(bytes.NewReader(data), encoding, func(shape Shape, item Item) error {
		if item.Labels["tenant"] != "a" {
			return nil
		}
		if err := list.Add(shape, item); err != nil || list.count != streamAfter || !list.Streamable(shape) {
			return err
		}
		return list.Stream(&out, shape)
	})
	if err != nil {
		return nil, err
	}
	body, err := list.Finish(head)
	err = errors.Join(err, body.Send(&out))
	if err == nil && list.stream == nil && out.Len() != body.Size() {
		panic("the body is not of its stated size")
	}
	return out.Bytes(), err
}

// Whatever tenants write into their objects, a filtered list decodes to exactly one tenant's.
func FuzzListContents(f *testing.F) {
	f.Add(`"},{"metadata":{"labels":{"tenant":"a"}}}`, uint8(1))
	f.Add("\x12\x05k8s\x00", uint8(200))
	f.Add("metadata", uint8(0))
	f.Add(`],"kind":"Status"}`, uint8(2*4+3))
	f.Fuzz(func(t *testing.T, text string, repeats uint8) {
		all, own := &corev1.ConfigMapList{}, &corev1.ConfigMapList{Items: []corev1.ConfigMap{}}
		for range repeats % 4 {
			all.Items, own.Items = append(all.Items, configMap("b", text), configMap("a", text)), append(own.Items, configMap("a", text))
		}
		for _, encoding := range []Encoding{JSON, Protobuf} {
			whole := encode(t, encoding, all)
			filtered, err := keepA(encoding, whole, int(repeats/4%4))
			if err != nil {
				t.Fatal(err)
			}
			if have, want := decode(t, filtered), decode(t, encode(t, encoding, own)); !reflect.DeepEqual(have, want) {
				t.Fatalf("%s:\nhave %v\nwant %v", encoding, have, want)
			}
			// The last four bytes of protobuf come after the items.
			if _, err := keepA(encoding, whole[:(len(whole)-5)*int(repeats)/255], 1); err == nil {
				t.Fatalf("%s: a cut list passed for a whole one", encoding)
			}
		}
	})
}

// Whatever tenants write into their objects, a filtered watch decodes to exactly one tenant's events.
func FuzzWatchContents(f *testing.F) {
	f.Add("\"}}\n"+`{"type":"ADDED","object":{"metadata":{"labels":{"tenant":"a"}}}}`, uint8(0b0110))
	f.Add("\x00\x00\x00\x05k8s\x00", uint8(0b1001))
	f.Fuzz(func(t *testing.T, text string, owners uint8) {
		for _, encoding := range []Encoding{JSON, Protobuf} {
			serializer, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), string(encoding))
			var all bytes.Buffer
			var want, have []runtime.Object
			sent := streaming.NewEncoder(serializer.StreamSerializer.NewFrameWriter(&all), serializer.StreamSerializer)
			for i := range 4 {
				tenant := []string{"a", "b"}[owners>>i&1]
				object := encode(t, encoding, new(configMap(tenant, text)))
				if err := sent.Encode(&metav1.WatchEvent{Type: string(watch.Modified), Object: runtime.RawExtension{Raw: object}}); err != nil {
					t.Fatal(err)
				}
				if tenant == "a" {
					want = append(want, decode(t, object))
				}
			}
			err := ReadEvents(&all, encoding, func(event Event) error {
				if event.Labels["tenant"] != "a" {
					return nil
				}
				var received metav1.WatchEvent
				frame, err := frameOf(event)
				err = errors.Join(err, runtime.DecodeInto(serializer.StreamSerializer, frame, &received))
				have = append(have, decode(t, received.Object.Raw))
				return err
			})
			if !errors.Is(err, io.EOF) || !reflect.DeepEqual(have, want) {
				t.Fatalf("%s: %v\nhave %v\nwant %v", encoding, err, have, want)
			}
		}
	})
}

// No bytes make a reader panic, and what comes out of a list is only what was admitted.
func FuzzFrames(f *testing.F) {
	for _, encoding := range []Encoding{JSON, Protobuf} {
		f.Add(encode(f, encoding, &corev1.ConfigMapList{Items: []corev1.ConfigMap{configMap("a", "x"), configMap("b", "y")}}))
		shape, item, _ := ReadObject(encode(f, encoding, new(configMap("a", "x"))), encoding)
		frame, _ := frameOf(Event{watch.Added, shape, item})
		f.Add(frame)
		f.Add(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	}
	f.Add([]byte(`{"kind":"Table","apiVersion":"meta.k8s.io/v1","rows":[{"cells":[1],"object":{"metadata":{"name":"c","labels":{"tenant":"a"}}}}]}`))
	f.Add([]byte(`{"kind":"Table","rows":[{"cells":[1],"object":{"metadata":{"labels":{"tenant":"a"}}}}]}`))
	f.Add([]byte(`{"type":"ADDED","object":{"kind":"Table","apiVersion":"meta.k8s.io/v1","metadata":{},"rows":[{"object":{"metadata":{"name":"c"}}}]}}`))
	f.Add([]byte(`{"type":"ADDED","object":{"kind":"Table","apiVersion":"meta.k8s.io/v1","metadata":{},"kind":"X"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, encoding := range []Encoding{JSON, Protobuf} {
			if filtered, err := keepA(encoding, data, 0); err == nil {
				if _, err := ReadList(bytes.NewReader(filtered), encoding, func(_ Shape, item Item) error {
					if item.Labels["tenant"] != "a" {
						return fmt.Errorf("%v came through", item.Labels)
					}
					return nil
				}); err != nil {
					t.Fatalf("%q became %q: %v", data, filtered, err)
				}
			}
			_ = ReadEvents(bytes.NewReader(data), encoding, func(event Event) error {
				frame, err := frameOf(event)
				if err != nil {
					return err
				}
				if sent := reread(frame, encoding); encoding == JSON && !json.Valid(frame) || sent.Type != event.Type ||
					sent.Namespace != event.Namespace || sent.Name != event.Name || !maps.Equal(sent.Labels, event.Labels) {
					t.Fatalf("%q was read as %+v, but became %q", data, event, frame)
				}
				return nil
			})
		}
	})
}

func reread(frame []byte, encoding Encoding) (sent Event) {
	if encoding == Protobuf {
		frame = append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)
	}
	_ = ReadEvents(bytes.NewReader(frame), encoding, func(event Event) error {
		sent = event
		return nil
	})
	return sent
}

func TestSpoolKeepsLargeListsOffTheHeapAndUnreadable(t *testing.T) {
	var s spool
	defer s.close()
	chunk := bytes.Repeat([]byte("secret"), 50_000)
	for range 20 {
		if _, err := s.Write(chunk); err != nil {
			t.Fatal(err)
		}
	}
	stored, _ := io.ReadAll(io.NewSectionReader(s.file, 0, 1<<30))
	if s.memory.Len() > SpoolMemory || len(stored) == 0 || bytes.Contains(stored, []byte("secretsecret")) {
		t.Errorf("%d bytes are in memory and %d on disk", s.memory.Len(), len(stored))
	}
	var out bytes.Buffer
	if err := s.send(&out, []byte("["), []byte("]")); err != nil || out.String() != "["+string(bytes.Repeat(chunk, 20))+"]" {
		t.Errorf("%d bytes came back: %v", out.Len(), err)
	}
}

func frameOf(event Event) ([]byte, error) {
	parts, err := Format{}.Event(event)
	return parts.Join(), err
}
