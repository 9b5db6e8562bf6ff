package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

const (
	volumes             = "/api/v1/persistentvolumes"
	clusterRoles        = "/apis/" + rbacV1 + "/clusterroles"
	clusterRoleBindings = "/apis/" + rbacV1 + "/clusterrolebindings"
)

// team returns an owner of A, a developer and a CI account. The last two may edit a-1.
func (w *world) team() []*actor {
	w.Helper()
	team := []*actor{w.ann, w.user("@max"), w.account("@a-1", "ci")}
	w.bind("@a-1", "edit", "@max")
	w.bind("@a-1", "edit", "system:serviceaccount:@a-1:ci")
	for _, who := range team {
		who.awaitRight("create", "secrets", "@a-1")
		who.comesToSee(promise, clusterRoleBindings, "")
	}
	return team
}

func TestCatalog(t *testing.T) {
	w := newWorld(t)
	team, without := w.team(), w.site.replica(t, "--catalog=false")
	w.apply(`{kind: StorageClass, provisioner: x, metadata: {name: "@fast"}}`)
	const attributes = "/apis/storage.k8s.io/v1/volumeattributesclasses"
	w.apply(`{apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: "@gold"}, driverName: x, parameters: {iops: "1"}}`)
	for _, tenant := range []string{"@a", "@b"} {
		w.apply(fmt.Sprintf(`{kind: ClusterRole, metadata: {name: "%s-role"}}`, tenant))
	}
	roles := team[1].watch(clusterRoles + "?watch=1")
	roles.expect("ADDED admin", "ADDED capsule-namespace-deleter", "ADDED cluster-admin", "ADDED edit", "ADDED view")
	for _, tenant := range []string{"@b", "@a"} {
		w.editTenant(tenant, fmt.Sprintf(`{spec: {additionalRoleBindings: [{clusterRoleName: "%s-role", subjects: [{kind: User, name: "@other"}]}]}}`, tenant))
	}
	// Other tests change what is aggregated into the built-in roles.
	for e := roles.next(promise); e.String() != "ADDED @a-role"; e = roles.next(promise) {
		if e.Type != "MODIFIED" {
			t.Fatalf("the watch sent %s", e)
		}
	}
	// Whoever may bind a role in a namespace must not learn of it by that.
	w.bind("@a-1", "system:node", "@max")

	for _, who := range team {
		who.sees(clusterRoles, "admin capsule-namespace-deleter cluster-admin edit view @a-role")
		who.get(clusterRoles + "/@b-role").fails(404)
		who.get(clusterRoleBindings + "/cluster-admin").fails(404)
		who.kubectl("get crds,storageclasses").succeeds("tenants.capsule.clastix.io", "@fast")
		who.sees(attributes, "@gold")
		who.label(crds+"/tenants.capsule.clastix.io", "a: b").fails(403, "Ask an administrator")
		who.get("/apis/unknown.example.com/v1/things").fails(404)
		who.get("/apis/unknown.example.com/v1/namespaces/@a-1/things").fails(404)
		who.get(volumes).succeeds()
		who.kubectl("apply -n @a-1 --prune -l app=x -f -", "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, labels: {app: x}}}").succeeds("configmap/kept")

		who.via(without).sees(storageClasses, "")
		who.via(without).sees(attributes, "403")
		who.via(without).sees(crds, "403")
		who.via(without).sees(clusterRoles, "403")
	}
	for _, path := range []string{crds, clusterRoles, clusterRoleBindings, storageClasses, attributes, volumes, "/apis/unknown.example.com/v1/things"} {
		w.user("@nobody").get(path).fails(403)
	}
}

// boundVolume makes a volume, and in a namespace a claim of the same name that it is bound to. It returns the claim's manifest.
func (w *world) boundVolume(name, namespace string) (claim string) {
	w.Helper()
	claim = fmt.Sprintf(`{kind: PersistentVolumeClaim, metadata: {namespace: %q, name: %q},
  spec: {volumeName: %[2]q, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, namespace, name)
	w.volume(name, "", fmt.Sprintf("claimRef: {namespace: %q, name: %q, uid: %q}", namespace, name, w.admin.apply(claim).meta().UID))
	return claim
}

func (w *world) volume(name, labels, spec string) {
	w.Helper()
	w.apply(fmt.Sprintf(`{kind: PersistentVolume, metadata: {name: %q, labels: {%s}},
  spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}, %s}}`, name, labels, spec))
}

func TestPersistentVolumes(t *testing.T) {
	w := newWorld(t)
	max, blind := w.team()[1], w.user("@blind")
	w.bind("@a-1", "system:discovery", "@blind")
	w.volume("@a-disk", tenantLabel+`: "@a"`, "")
	w.volume("@b-disk", tenantLabel+`: "@b"`, "")
	watch := max.watch(volumes + "?watch=1")
	w.boundVolume("@bens", "@b-1")
	w.boundVolume("@elsewhere", "@a-2")
	claim := w.boundVolume("@data", "@a-1")
	watch.expect("ADDED @data")
	w.ann.sees(volumes, "@a-disk @data @elsewhere")
	max.sees(volumes, "@data")
	max.get(volumes + "/@data").succeeds()
	max.proxyCommand("explain get pv/@data").succeeds("allowed: by the claims that the caller may read")
	blind.sees(volumes, "")
	w.ann.get(volumes + "/@b-disk").fails(404)
	w.ann.label(volumes+"/@a-disk", "a: b").fails(403)

	// A claim can name any volume. And a released volume keeps its claim's name, which anyone may take.
	max.apply(`{kind: PersistentVolumeClaim, metadata: {namespace: "@a-1", name: "@bens"},
  spec: {volumeName: "@bens", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`).succeeds()
	path, _ := locate(claim)
	w.admin.remove(path).succeeds()
	w.admin.patch(path, `{metadata: {finalizers: null}}`)
	watch.expect("DELETED @data")
	max.apply(claim).succeeds()
	w.boundVolume("@later", "@a-1")
	watch.expect("ADDED @later")
	max.sees(volumes, "@later")
	max.get(volumes + "/@data").fails(404)
	contains(t, w.admin.get(volumes+"/@data").body, `"namespace":"@a-1"`)
}

func TestNodeEvents(t *testing.T) {
	w := newWorld(t)
	record := func(name, kind, about string) {
		w.apply(fmt.Sprintf(`{kind: Event, metadata: {namespace: default, name: %q}, involvedObject: {apiVersion: v1, kind: %s, name: %q, uid: %[3]q}, reason: Tested, message: "about-%[1]s"}`, name, kind, about))
	}
	record("@own", "Node", "@n-a")
	record("@others", "Node", "@n-b")
	record("@namesake", "PersistentVolume", "@n-a")
	lacks(t, w.ann.kubectl("describe node @n-a").succeeds("about-@own"), "about-@others", "about-@namesake")
	w.ann.kubectl("events --for node/@n-a -n default").succeeds("about-@own")

	const ofNode = "/api/v1/events?fieldSelector=involvedObject.kind%3DNode,involvedObject.name%3D"
	w.ann.sees(ofNode+"@n-a", "default/@own")
	w.ann.sees("/apis/events.k8s.io/v1/events?fieldSelector=regarding.kind%3DNode,regarding.name%3D@n-a", "default/@own")
	w.ann.sees(ofNode+"@n-b", "")
	w.ann.sees(ofNode+"@n-a,involvedObject.name%3D@n-b", "")
	w.ann.sees(namespaces+"/default/events", "403")
	w.ann.get(namespaces + "/default/events/@others?fieldSelector=involvedObject.kind%3DNode,involvedObject.name%3D@n-a").fails(403)

	// Across namespaces she may list events anyway, and gets her own.
	for node, allowed := range map[string]bool{"@n-a": true, "@n-b": false} {
		selector := "involvedObject.kind=Node,involvedObject.name=" + node
		review := w.ann.do(http.MethodPost, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", w.real(`{"spec":{"resourceAttributes":
{"verb":"list","resource":"events","namespace":"default","fieldSelector":{"rawSelector":"`+selector+`"}}}}`), "Content-Type: application/json").succeeds()
		listed := w.ann.get(namespaces + "/default/events?fieldSelector=" + selector)
		equal(t, "the review and the list for "+node, []bool{strings.Contains(review.body, "granted by tenantgate"), listed.code == http.StatusOK}, []bool{allowed, allowed})
	}

	watch := w.ann.watch(ofNode + "@n-a&watch=1")
	record("@others-too", "Node", "@n-b")
	record("@second", "Node", "@n-a")
	watch.expect("ADDED default/@own", "ADDED default/@second")
	w.admin.label(annsNode, `pool: "@b"`).succeeds()
	w.ann.comesToSee(promise, ofNode+"@n-a", "")
	record("@late", "Node", "@n-a")
	for e := watch.next(promise); e.Type != "END" && e.Type != "QUIET"; e = watch.next(promise) {
		lacks(t, e.text, "@late")
	}
}
