package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

const protobuf = "application/vnd.kubernetes.protobuf"

var ages = regexp.MustCompile(`"(\d+[smh])+"`)

// comparable reduces an answer in any format to JSON, without what differs from one moment to the next.
func (r answer) comparable() string {
	r.w.Helper()
	text := string(r.succeeds().raw)
	if r.header.Get("Content-Type") == protobuf {
		decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(r.raw, nil, nil)
		if runtime.IsNotRegisteredError(err) {
			var unknown runtime.Unknown
			var list metav1.PartialObjectMetadataList
			check(r.w, unknown.Unmarshal(r.raw[4:]))
			decoded, err = &list, list.Unmarshal(unknown.Raw)
		}
		text = string(got(json.Marshal(got(decoded, err))))
	}
	var fields map[string]json.RawMessage
	check(r.w, json.Unmarshal([]byte(toJSON(text)), &fields))
	delete(fields, "metadata")
	return ages.ReplaceAllString(string(got(json.Marshal(fields))), `"age"`)
}

func TestEveryFormatEqualsDirect(t *testing.T) {
	w := newWorld(t)
	ann := unlikePools(w)
	widgets := w.customKind("Widget", "Namespaced")
	w.apply(`{kind: ClusterRole, metadata: {name: "@widgets"}, rules: [{apiGroups: ["@.example.com"], resources: [widgets], verbs: [list]}]}`)
	for _, namespace := range []string{"@a-1", "@a-2", "@b-1"} {
		labels := fmt.Sprintf(`{world: "@", of: %q}`, namespace[:2])
		w.apply(fmt.Sprintf(`{kind: ConfigMap, metadata: {namespace: %q, name: x, labels: %s}, data: {text: "<é>\n"}}`, namespace, labels))
		w.apply(fmt.Sprintf(`{apiVersion: "@.example.com/v1", kind: Widget, metadata: {namespace: %q, name: x, labels: %s}, data: {metadata: {name: decoy}}}`, namespace, labels))
	}
	w.bind("@a-1", "@widgets", "@ann")
	w.bind("@a-2", "@widgets", "@ann")
	ann.comesToSee(promise, widgets, "@a-1/x @a-2/x")
	for _, node := range []string{"@n-a", "@n-both", "@n-c"} {
		w.admin.label(nodes+"/"+node, `of: "@a"`).succeeds()
	}

	for _, format := range [][2]string{
		{"application/json", ""}, {"application/yaml", ""}, {protobuf + ",application/json", ""}, {"*/*", ""},
		{asTable[8:], ""}, {asTable[8:], "None"}, {asTable[8:], "Metadata"}, {asTable[8:], "Object"},
		{"application/json;as=Table;g=meta.k8s.io;v=v1beta1", ""}, {"application/yaml;as=Table;g=meta.k8s.io;v=v1", ""},
		{"application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1", ""},
		{protobuf + ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1", ""},
	} {
		accept, query := "Accept: "+format[0], "?includeObject="+format[1]
		for _, path := range []string{nodes, configMaps, widgets} {
			through, direct := ann.get(path+query, accept), w.admin.get(path+query+"&labelSelector=of%3D@a", accept)
			equal(t, path+query+" "+accept, through.comparable(), direct.comparable())
			equal(t, "content type", through.header.Get("Content-Type"), strings.Split(direct.header.Get("Content-Type"), ";")[0])
		}
		if !strings.Contains(accept, "List") {
			equal(t, "by name "+accept, ann.get(nodes+"/@n-c"+query, accept).comparable(), w.admin.get(nodes+"/@n-c"+query, accept).comparable())
			equal(t, "hidden "+accept, ann.get(nodes+"/@n-b"+query, accept).code, 404)
		}
	}
}

func TestWatchFormats(t *testing.T) {
	w := newWorld(t)
	ann := unlikePools(w).with(func(c *rest.Config) { c.ContentType, c.AcceptContentTypes = protobuf, protobuf })
	streamed := metav1.ListOptions{SendInitialEvents: new(true), AllowWatchBookmarks: true, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan}
	watches := []watch.Interface{
		got(ann.typed().CoreV1().Nodes().Watch(t.Context(), streamed)),
		got(metadata.NewForConfigOrDie(ann.config).Resource(corev1.SchemeGroupVersion.WithResource("nodes")).Watch(t.Context(), streamed)),
	}
	table := ann.watch(nodes+"?watch=1&includeObject=None", asTable)
	w.admin.label(nodes+"/@n-b", "x: hidden").succeeds()
	w.admin.label(nodes+"/@n-c", "rack: null").succeeds()
	for _, stream := range watches {
		var seen []string
		for event := range stream.ResultChan() {
			if object, ok := event.Object.(metav1.Object); ok && (event.Type != watch.Bookmark || object.GetAnnotations() != nil) {
				seen = append(seen, w.short(fmt.Sprint(event.Type, " ", object.GetName(), object.GetLabels()["rack"])))
			}
			if event.Type == watch.Deleted {
				stream.Stop()
				break
			}
		}
		equal(t, "events", seen, []string{"ADDED @n-a", "ADDED @n-both@c", "ADDED @n-c@c", "BOOKMARK ", "DELETED @n-c@c"})
	}
	contains(t, table.expect("ADDED").text, `"columnDefinitions":[`, `"cells":["@n-a"`, `"object":null`)
	contains(t, table.expect("ADDED", "ADDED", "DELETED").text, `"columnDefinitions":null`, `"cells":["@n-c"`)
}

// pages follows a list's continue tokens, changing actors with each page.
func pages(path string, limit int, actors ...*actor) (names []string) {
	w := actors[0].w
	w.Helper()
	token, version := "", ""
	for page := 0; page == 0 || token != ""; page++ {
		answer := actors[page%len(actors)].get(fmt.Sprintf("%s?limit=%d&continue=%s", path, limit, url.QueryEscape(token)))
		list := answer.list()
		if token = list.Continue; page == 0 {
			version = list.ResourceVersion
		}
		if list.RemainingItemCount != nil || len(list.Items) == 0 || token != "" && len(list.Items) != limit || list.ResourceVersion != version {
			w.Fatalf("page %d of %s: %s", page, path, answer.body)
		}
		lacks(w, w.short(string(got(base64.RawURLEncoding.DecodeString(token)))), `"@n-b"`, "@b-1", "hidden")
		names = append(names, strings.Fields(answer.names())...)
	}
	return names
}

func TestPaging(t *testing.T) {
	w := newWorld(t)
	ann := unlikePools(w)
	w.node("@n-z-hidden", `pool: "@b"`)
	w.namespace("@a", "@a")
	w.configMap("@a/1", "@a-1/1", "@a-1/2", "@a-1/3", "@a-1/4", "@a-1/5", "@b-1/hidden", "@c-1/1", "@c-1/2")
	// The API server orders by "namespace/name", which puts a-1 before a.
	const all = "@a-1/1 @a-1/2 @a-1/3 @a-1/4 @a-1/5 @a/1 @c-1/1 @c-1/2"
	ann.comesToSee(promise, configMaps, all)
	ann.via(stripping).comesToSee(promise, configMaps, all)
	contains(t, w.admin.get(configMaps).names(), "@a-1/5 @a/1")
	for _, path := range []string{nodes, namespaces, tenants, configMaps} {
		for limit := 1; limit <= 4; limit++ {
			equal(t, fmt.Sprint(path, " by ", limit), pages(path, limit, ann, ann.via(stripping)), strings.Fields(ann.get(path).names()))
		}
	}

	token := ann.get(configMaps + "?limit=1").list().Continue
	w.configMap("@c-1/later")
	ann.sees(configMaps+"?continue="+token, strings.TrimPrefix(all, "@a-1/1 "))
	w.ben.get(configMaps + "?continue=" + token).fails(400)
	ann.get("/api/v1/secrets?continue=" + token).fails(400)
	for _, forged := range []string{"junk", token[1:], "f" + token[1:], w.admin.get(configMaps + "?limit=1").list().Continue} {
		ann.get(configMaps + "?continue=" + forged).fails(400)
	}
}
