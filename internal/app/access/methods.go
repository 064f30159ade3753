package access

import (
	"context"
	"slices"

	health "google.golang.org/grpc/health/grpc_health_v1"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	reflectionalpha "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	"github.com/rootmeta/rootmeta/internal/app/autoshard"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/catalog/audit"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A method is how one RPC is guarded. The cluster's secret passes every rule.
type method struct {
	rule rule
	name string // set as it is called
	// public needs no token.
	public bool
	// current goes by the catalog as it is, not as it was a moment ago. It is for calls that read it anyway.
	current bool
	// joined is a call of a program that is in a group already. See [membersPolicy].
	joined bool
	// named is a call whose handler may ask who has made it.
	named bool
}

// signed tells a handler who its caller is, if it may ask, or write to the audit trail. The latter all go by current rights.
func (m method) signed(ctx context.Context, user string) context.Context {
	if m.current || m.named {
		return audit.WithUser(ctx, user)
	}
	return ctx
}

var methods = map[string]method{
	health.Health_Check_FullMethodName: {public: true},
	health.Health_List_FullMethodName:  {rule: anyUser},
	health.Health_Watch_FullMethodName: {rule: anyUser},

	reflection.ServerReflection_ServerReflectionInfo_FullMethodName:      {rule: anyUser},
	reflectionalpha.ServerReflection_ServerReflectionInfo_FullMethodName: {rule: anyUser},

	wire.Gateway_Cluster_FullMethodName:  {rule: anyUser},
	wire.Gateway_Lease_FullMethodName:    {rule: before(serving[*wire.Incarnation]), joined: true},
	wire.Gateway_Probe_FullMethodName:    {rule: noUser},
	wire.Gateway_Locate_FullMethodName:   {rule: around(locate)},
	wire.Gateway_Describe_FullMethodName: {rule: before(describe), current: true},
	wire.Gateway_Tables_FullMethodName:   {rule: around(tables), current: true},
	wire.Gateway_Status_FullMethodName:   {rule: onEverything(catalog.Monitor)},

	// The owner judges what is passed on to it. These rules keep the node from looking up what the user may not know.
	wire.Gateway_ListRoutes_FullMethodName: {rule: around(listRoutes)},
	wire.Gateway_ListRows_FullMethodName:   {rule: before(relayed[*wire.PageRequest])},
	wire.Gateway_GetRow_FullMethodName:     {rule: before(relayed[*wire.RowRequest])},
	wire.Gateway_WriteRow_FullMethodName:   {rule: before(relayed[*wire.WriteRowRequest])},
	wire.Gateway_Call_FullMethodName:       {rule: before(relayedCall)},
	autoshard.Method:                       {rule: anyUser},

	wire.Index_Lookup_FullMethodName:  {rule: around(lookup)},
	wire.Index_List_FullMethodName:    {rule: around(list)},
	wire.Index_Changes_FullMethodName: {rule: around(changes)},
	wire.Index_Edit_FullMethodName:    {rule: noUser},
	wire.Index_Follow_FullMethodName:  {rule: noUser},

	wire.Rows_Get_FullMethodName:        {rule: around(get)},
	wire.Rows_Scan_FullMethodName:       {rule: around(scan)},
	wire.Rows_Write_FullMethodName:      {rule: before(write)},
	wire.Rows_Inspect_FullMethodName:    {rule: onTable(catalog.Read)},
	wire.Rows_Checkpoint_FullMethodName: {rule: onTable(catalog.Admin)},
	wire.Rows_Cut_FullMethodName:        {rule: before(cut)},
	wire.Rows_Seal_FullMethodName:       {rule: noUser},

	wire.Batches_Carry_FullMethodName:   {rule: someTable}, // Each of its calls meets its own rule.
	wire.Objects_Call_FullMethodName:    {rule: before(callObject), named: true},
	wire.Objects_Query_FullMethodName:   {rule: before(queryObjects), named: true},
	wire.Objects_Deliver_FullMethodName: {rule: noUser},
	wire.Objects_Mend_FullMethodName:    {rule: before(mendObject), current: true},

	wire.Watches_Poll_FullMethodName:    {rule: around(watchObject), named: true},
	wire.WatchRelay_Poll_FullMethodName: {rule: before(relayedWatch)},

	wire.Membership_Join_FullMethodName:     {rule: before(serving[*wire.JoinRequest])},
	wire.Membership_Poll_FullMethodName:     {rule: before(member), joined: true},
	wire.Membership_Finish_FullMethodName:   {rule: before(member), joined: true},
	wire.Membership_Leave_FullMethodName:    {rule: before(member), joined: true},
	wire.Membership_Expedite_FullMethodName: {rule: noUser},
	wire.Membership_Standby_FullMethodName:  {rule: noUser},

	wire.Admin_CreateTable_FullMethodName:    {rule: onTable(catalog.Admin), current: true},
	wire.Admin_DropTable_FullMethodName:      {rule: before(adminOfName), current: true},
	wire.Admin_Split_FullMethodName:          {rule: onTable(catalog.Admin), current: true},
	wire.Admin_Merge_FullMethodName:          {rule: onTable(catalog.Admin), current: true},
	wire.Admin_Move_FullMethodName:           {rule: onTable(catalog.Admin), current: true},
	wire.Admin_Checkpoint_FullMethodName:     {rule: before(adminOfName), current: true},
	wire.Admin_CreateView_FullMethodName:     {rule: before(createView), current: true},
	wire.Admin_DropView_FullMethodName:       {rule: before(adminOfName), current: true},
	wire.Admin_CreateDatabase_FullMethodName: {rule: before(createDatabase), current: true},
	wire.Admin_DropDatabase_FullMethodName:   {rule: onEverything(catalog.Admin), current: true},
	wire.Admin_Drain_FullMethodName:          {rule: onEverything(catalog.Admin), current: true},
	wire.Admin_Undrain_FullMethodName:        {rule: onEverything(catalog.Admin), current: true},
	wire.Admin_Balance_FullMethodName:        {rule: onEverything(catalog.Admin), current: true},
	wire.Admin_Pin_FullMethodName:            {rule: onEverything(catalog.Admin), current: true}, // A pin takes room from other tables.
	wire.Admin_Unpin_FullMethodName:          {rule: onEverything(catalog.Admin), current: true},
	wire.Admin_Set_FullMethodName:            {rule: onTable(catalog.Admin), current: true},
	wire.Admin_Pins_FullMethodName:           {rule: onEverything(catalog.Read)},
	wire.Admin_Plan_FullMethodName:           {rule: onEverything(catalog.Read)},
	wire.Admin_Boundaries_FullMethodName:     {rule: onTable(catalog.Read), current: true},
	wire.Admin_Check_FullMethodName:          {rule: onEverything(catalog.Read), current: true},
	wire.Admin_CreateUser_FullMethodName:     {rule: onEverything(catalog.Admin), current: true},
	wire.Admin_RotateUser_FullMethodName:     {rule: onEverything(catalog.Admin), current: true},
	wire.Admin_Audit_FullMethodName:          {rule: onEverything(catalog.Admin), current: true},
	wire.Admin_Note_FullMethodName:           {rule: before(noteSavepoint), current: true},
	wire.Admin_Health_FullMethodName:         {rule: around(clusterHealth)},
	wire.Admin_Top_FullMethodName:            {rule: onEverything(catalog.Read)},
	wire.Admin_DropUser_FullMethodName:       {rule: onEverything(catalog.Admin), current: true},
	wire.Admin_Grant_FullMethodName:          {rule: onEverything(catalog.Admin), current: true},
	wire.Admin_Revoke_FullMethodName:         {rule: onEverything(catalog.Admin), current: true},
	wire.Admin_Servers_FullMethodName:        {rule: onEverything(catalog.Read)},
	wire.Admin_Procedures_FullMethodName:     {rule: onEverything(catalog.Read)},
	wire.Admin_History_FullMethodName:        {rule: around(history), current: true},
	wire.Admin_Stats_FullMethodName:          {rule: around(stats), current: true},
	wire.Admin_InspectRegion_FullMethodName:  {rule: onTable(catalog.Read), current: true},

	wire.Bulk_Identify_FullMethodName:       {rule: before(identify)},
	wire.Bulk_HoldLayout_FullMethodName:     {rule: before(readerOfTables[*wire.HoldLayoutRequest]), current: true},
	wire.Bulk_BeginRestore_FullMethodName:   {rule: onTable(catalog.Admin), current: true},
	wire.Bulk_RenewRestore_FullMethodName:   {rule: onTable(catalog.Admin)},
	wire.Bulk_CommitRestore_FullMethodName:  {rule: onTable(catalog.Admin), current: true},
	wire.Bulk_AbandonRestore_FullMethodName: {rule: onTable(catalog.Admin), current: true},
	wire.Bulk_RestoreView_FullMethodName:    {rule: before(restoreView), current: true},
	wire.Bulk_StageEntries_FullMethodName:   {rule: onTable(catalog.Admin), current: true},
	wire.Bulk_Migrate_FullMethodName:        {rule: onTable(catalog.Admin), current: true},

	wire.Repair_RepairRegion_FullMethodName: {rule: onTable(catalog.Admin), current: true},
	wire.Repair_StageRows_FullMethodName:    {rule: onTable(catalog.Admin), current: true},
}

// A rule answers a user's request: with a denial, or with what the user may see of the handler's reply.
type rule func(c *call, request any) (reply any, err error)

func (c *call) handle(request any) (any, error) {
	if c.err != nil {
		return nil, c.err
	}
	return c.handler(c.ctx, request)
}

// before makes a rule that only looks at the request.
func before[Request any](check func(*call, Request) error) rule {
	return func(c *call, request any) (any, error) {
		typed, ok := request.(Request)
		if !ok {
			return noUser(c, request)
		}
		if err := check(c, typed); err != nil {
			return nil, err
		}
		return c.handle(request)
	}
}

// A next is a method's handler.
type next[Request, Reply any] func(*Request) (*Reply, error)

// around makes a rule that calls the handler itself, which must change nothing.
func around[Request, Reply any](guard func(*call, *Request, next[Request, Reply]) (*Reply, error)) rule {
	return func(c *call, request any) (any, error) {
		typed, ok := request.(*Request)
		if !ok {
			return noUser(c, request)
		}
		return guard(c, typed, func(request *Request) (*Reply, error) {
			untyped, err := c.handle(request)
			reply, _ := untyped.(*Reply)
			return reply, err
		})
	}
}

func anyUser(c *call, request any) (any, error) { return c.handle(request) }

func noUser(c *call, _ any) (any, error) { return nil, c.needSecret() }

func (c *call) needSecret() error {
	return region.Errorf(region.ErrDenied, "user %s lacks the right: this is for the cluster's own nodes, and needs its secret", c.user.name)
}

func onEverything(right catalog.Right) rule {
	return func(c *call, request any) (any, error) {
		if err := c.need(right, catalog.Everything); err != nil {
			return nil, err
		}
		return c.handle(request)
	}
}

func onTable(right catalog.Right) rule {
	return before(func(c *call, request interface{ GetTable() string }) error { return c.need(right, request.GetTable()) })
}

// adminOfName lets the poll of a drop hear that it is done.
func adminOfName(c *call, request *wire.NameRequest) error {
	return c.needUnlessVacant(catalog.Admin, request.GetName())
}

func someTable(c *call, request any) (any, error) {
	if err := c.needSomeTable(); err != nil {
		return nil, err
	}
	return c.handle(request)
}

func note(c *call, request *wire.AuditEvent) error {
	if request.GetAction() != audit.Savepoint {
		return c.needSecret()
	}
	return c.needSomeTable()
}

func createView(c *call, request *wire.CreateViewRequest) error {
	return c.needViewAndBase(request.GetView(), request.GetBase())
}

func restoreView(c *call, request *wire.RestoreViewRequest) error {
	return c.needViewAndBase(request.GetTable(), request.GetBase())
}

func (c *call) needViewAndBase(view, base string) error {
	if err := c.need(catalog.Admin, view); err != nil {
		return err
	}
	return c.need(catalog.Admin, base)
}

// createDatabase lets a database's admin hear that it exists, which a restore into it asks.
func createDatabase(c *call, request *wire.NameRequest) error {
	if c.hasDatabase(request.GetName(), catalog.Admin) {
		return nil
	}
	return c.deny(catalog.Admin, catalog.Everything)
}

// serving trusts what a server says of itself, since the master refuses an incarnation that joined otherwise.
func serving[Request interface {
	GetGroup() string
	GetRowStore() bool
}](c *call, request Request) error {
	switch group := request.GetGroup(); {
	case group == "" || request.GetRowStore():
		return c.needSecret()
	case !c.user.groups[group]:
		return c.deny(catalog.Serve, group)
	}
	return nil
}

func member(c *call, request interface{ GetIncarnation() *wire.Incarnation }) error {
	return serving(c, request.GetIncarnation())
}

func describe(c *call, request *wire.DescribeRequest) error {
	if region.IsSystem(request.GetTable()) && c.sight(request.GetTable()).whole {
		return nil
	}
	return c.needUnlessVacant(catalog.Read, request.GetTable())
}

func clusterHealth(c *call, request *wire.HealthRequest, handle next[wire.HealthRequest, wire.HealthResponse]) (*wire.HealthResponse, error) {
	if err := c.need(catalog.Monitor, catalog.Everything); err != nil {
		return nil, err
	}
	reply, err := handle(request)
	for _, parked := range reply.GetParked() {
		if !c.reach(parked.GetTable(), catalog.Read).whole {
			parked.Key = ""
		}
	}
	return reply, err
}

func tables(c *call, request *wire.TablesRequest, handle next[wire.TablesRequest, wire.TablesResponse]) (*wire.TablesResponse, error) {
	if err := c.needSomeTable(); err != nil {
		return nil, err
	}
	for {
		reply, err := handle(request)
		if err != nil {
			return nil, err
		}
		reply.Tables = slices.DeleteFunc(reply.Tables, func(t *wire.TableInfo) bool { return !c.sight(t.GetName()).whole })
		// The place to resume at is a table's name, so it has to be one that the user may know.
		switch last := len(reply.Tables) - 1; {
		case reply.GetResume() == "" || c.sight(reply.GetResume()).whole:
			return reply, nil
		case last >= 0:
			reply.Resume = reply.Tables[last].GetName() // A system table's comes before all others.
			return reply, nil
		}
		request = &wire.TablesRequest{After: reply.GetResume(), Count: request.GetCount()}
	}
}
