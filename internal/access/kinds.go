package access

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

const nodesKind = "Nodes"

// kind is a cluster-scoped kind that a Tenant grants its owners a part of.
type kind struct {
	schema.GroupResource
	// setting is the kind's name in proxySettings, if it has one.
	setting string
	// owned returns the tenant's part, and false if the tenant grants nothing of the kind.
	owned func(*Tenant) (Selection, bool)
}

var kinds = []kind{
	{Namespaces.GroupResource(), "", labelled},
	{Tenants.GroupResource(), "", func(t *Tenant) (Selection, bool) {
		return Selection{{Names: sets.New(t.Name), Source: t.String()}}, true
	}},
	{Nodes.GroupResource(), nodesKind, func(t *Tenant) (Selection, bool) { return t.pool, true }},
	{schema.GroupResource{Resource: "persistentvolumes"}, "PersistentVolumes", labelled},
	{schema.GroupResource{Group: "storage.k8s.io", Resource: "storageclasses"}, "StorageClasses",
		func(t *Tenant) (Selection, bool) { return t.Spec.StorageClasses.selection(t, "storageClasses") }},
	{schema.GroupResource{Group: "networking.k8s.io", Resource: "ingressclasses"}, "IngressClasses",
		func(t *Tenant) (Selection, bool) {
			return t.Spec.IngressOptions.AllowedClasses.selection(t, "ingressOptions.allowedClasses")
		}},
	{schema.GroupResource{Group: "scheduling.k8s.io", Resource: "priorityclasses"}, "PriorityClasses",
		func(t *Tenant) (Selection, bool) { return t.Spec.PriorityClasses.selection(t, "priorityClasses") }},
	{schema.GroupResource{Group: "node.k8s.io", Resource: "runtimeclasses"}, "RuntimeClasses",
		func(t *Tenant) (Selection, bool) { return t.Spec.RuntimeClasses.selection(t, "runtimeClasses") }},
	{schema.GroupResource{Group: "gateway.networking.k8s.io", Resource: "gatewayclasses"}, "",
		func(t *Tenant) (Selection, bool) {
			return t.Spec.GatewayOptions.AllowedClasses.selection(t, "gatewayOptions.allowedClasses")
		}},
	{schema.GroupResource{Group: "resource.k8s.io", Resource: "deviceclasses"}, "",
		func(t *Tenant) (Selection, bool) { return t.Spec.DeviceClasses.selection(t, "deviceClasses") }},
}

func settingFor(resource schema.GroupResource) string {
	if i := slices.IndexFunc(kinds, func(k kind) bool { return k.GroupResource == resource }); i >= 0 {
		return kinds[i].setting
	}
	return ""
}

// SettingKinds returns the kinds that proxySettings can name.
func SettingKinds() (names []string) {
	for _, kind := range kinds {
		if kind.setting != "" {
			names = append(names, kind.setting)
		}
	}
	return names
}

func labelled(t *Tenant) (Selection, bool) {
	requirement, ok := labelIn(TenantLabel, t.Name)
	if !ok {
		return nil, true
	}
	return Selection{{Labels: labels.Requirements{requirement}, Source: t.String() + ", through the label " + TenantLabel}}, true
}

func (c AllowedClasses) selection(t *Tenant, field string) (Selection, bool) {
	var selection Selection
	source := t.String() + " spec." + field
	if names := sets.New(c.Allowed...).Insert(c.Default).Delete(""); len(names) > 0 {
		selection = append(selection, Term{Names: names, Source: source})
	}
	if pattern, err := CompilePattern(c.AllowedRegex); err == nil && pattern != nil {
		selection = append(selection, Term{Pattern: pattern, Source: source + ".allowedRegex"})
	}
	// The selector's fields lie inline, so an empty one cannot be told from none.
	if requirements, ok := requirementsOf(&c.LabelSelector); ok && len(requirements) > 0 {
		selection = append(selection, Term{Labels: requirements, Source: source})
	}
	return selection, len(selection) > 0
}
