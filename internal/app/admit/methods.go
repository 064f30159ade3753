package admit

import (
	health "google.golang.org/grpc/health/grpc_health_v1"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	reflectionalpha "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/app/autoshard"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// A cost is the room that a method's calls ask for. The zero value is that of a small request.
type cost struct {
	class class
	size  size
	// repeatable may be run twice for one call, which lets a large reply give way when there is no room for it.
	repeatable bool
	// mayHaveWritten, if set, tells the replies that no refusal may replace, since a refusal says that nothing was done.
	mayHaveWritten func(proto.Message) bool
	// drop, if set, frees a reply that gives way.
	drop func(proto.Message)
}

// A size says what about a method is expected to be large.
type size int

const (
	small size = iota
	largeRequest
	largeReply
	largePage // a reply that is large more often than not
)

// Only a query's reply can be longer than the limit for a method that writes.
func callMayHaveWritten(reply proto.Message) bool {
	call, _ := reply.(*wire.CallResponse)
	return len(call.GetReply()) <= method.MaxReplyBytes
}

var costs = map[string]cost{
	health.Health_Check_FullMethodName: {class: classProbes},
	health.Health_Watch_FullMethodName: {class: classStreams},

	reflection.ServerReflection_ServerReflectionInfo_FullMethodName:      {class: classStreams},
	reflectionalpha.ServerReflection_ServerReflectionInfo_FullMethodName: {class: classStreams},

	wire.Gateway_Cluster_FullMethodName:    {class: classMembers},
	wire.Gateway_Lease_FullMethodName:      {class: classMembers},
	wire.Gateway_Probe_FullMethodName:      {class: classMembers},
	wire.Gateway_Locate_FullMethodName:     {size: largeReply, repeatable: true},
	wire.Gateway_Tables_FullMethodName:     {repeatable: true},
	wire.Gateway_Status_FullMethodName:     {repeatable: true},
	wire.Gateway_ListRoutes_FullMethodName: {class: classRelays, size: largePage, repeatable: true},
	wire.Gateway_ListRows_FullMethodName:   {class: classRelays, size: largePage, repeatable: true},
	wire.Gateway_GetRow_FullMethodName:     {class: classRelays, size: largeReply, repeatable: true},
	wire.Gateway_WriteRow_FullMethodName:   {class: classRelays, size: largeRequest},
	wire.Gateway_Call_FullMethodName:       {class: classRelays, size: largeRequest, repeatable: true, mayHaveWritten: callMayHaveWritten},
	autoshard.Method:                       {class: classWatchers},
	wire.Index_Lookup_FullMethodName:       {repeatable: true},
	wire.Index_List_FullMethodName:         {size: largePage, repeatable: true},
	wire.Index_Changes_FullMethodName:      {class: classWatchers, repeatable: true},
	wire.Watches_Poll_FullMethodName:       {class: classWatchers, repeatable: true},
	wire.WatchRelay_Poll_FullMethodName:    {class: classRelayedWatchers, repeatable: true},
	wire.Rows_Get_FullMethodName:           {size: largeReply, repeatable: true},
	wire.Rows_Scan_FullMethodName:          {size: largePage, repeatable: true},
	wire.Rows_Write_FullMethodName:         {size: largeRequest},
	wire.Batches_Carry_FullMethodName:      {class: classBatches},
	wire.Objects_Call_FullMethodName:       {size: largeRequest, repeatable: true, mayHaveWritten: callMayHaveWritten},
	wire.Objects_Query_FullMethodName:      {size: largeRequest, repeatable: true},
	wire.Objects_Deliver_FullMethodName:    {class: classDeliveries, size: largeRequest, repeatable: true},
	wire.Objects_Mend_FullMethodName:       {size: largeRequest},
	wire.Membership_Join_FullMethodName:    {class: classMembers},
	wire.Membership_Poll_FullMethodName:    {class: classMembers},
	wire.Membership_Finish_FullMethodName:  {class: classMembers},
	wire.Membership_Leave_FullMethodName:   {class: classMembers},
	wire.Admin_CreateTable_FullMethodName:  {size: largeRequest},
	wire.Admin_Pins_FullMethodName:         {repeatable: true},
	wire.Admin_Boundaries_FullMethodName:   {repeatable: true},
	wire.Admin_Audit_FullMethodName:        {repeatable: true},
	wire.Admin_Top_FullMethodName:          {repeatable: true},
	wire.Admin_Servers_FullMethodName:      {repeatable: true},
	wire.Admin_Procedures_FullMethodName:   {repeatable: true},
	wire.Admin_History_FullMethodName:      {repeatable: true},
	wire.Admin_Stats_FullMethodName:        {repeatable: true},
	wire.Bulk_BeginRestore_FullMethodName:  {size: largeRequest},
	wire.Bulk_StageEntries_FullMethodName:  {size: largeRequest},
	wire.Repair_StageRows_FullMethodName:   {size: largeRequest},
}
