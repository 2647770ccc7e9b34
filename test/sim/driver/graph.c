/* Graphs, their edges and their user objects. */
#include "driver/driver.h"

#include <stdlib.h>

/* Exported with the signatures of CUDA 12, whatever the toolkit. */
#undef cuGraphAddDependencies
#undef cuGraphRemoveDependencies

struct CUuserObject_st {
    struct object object;
    CUhostFn destroy;
    void *argument;
    unsigned references;
};

static struct pool graphs = {"graph", sizeof(struct CUgraph_st), &usage.graphs, NULL};
static struct pool user_objects = {"user object", sizeof(struct CUuserObject_st),
                                   &usage.user_objects, NULL};

static size_t set_find(const struct node_set *set, CUgraphNode node) {
    size_t i = 0;
    while (i < set->count && set->nodes[i] != node)
        i++;
    return i;
}

static bool set_has(const struct node_set *set, CUgraphNode node) {
    return set_find(set, node) < set->count;
}

void set_add(struct node_set *set, const CUgraphNode *nodes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        CUgraphNode node = nodes[i];
        if (!set_has(set, node))
            SIM_APPEND(set->nodes, set->count, node);
    }
}

void set_clear(struct node_set *set) {
    free(set->nodes);
    *set = (struct node_set){0};
}

static void release_user_object(CUuserObject object, unsigned count) {
    SIM_REQUIRE(object->references >= count, "a user object is released too often");
    object->references -= count;
    if (object->references > 0)
        return;
    run_callback(object->destroy, object->argument, NULL);
    pool_return(&user_objects, object);
}

CUgraph graph_create(void) {
    return pool_take(&graphs);
}

CUgraph graph_check(CUgraph graph) {
    return pool_check(&graphs, graph);
}

void graph_destroy(CUgraph graph) {
    for (size_t i = 0; i < graph->all.count; i++) {
        CUgraphNode node = graph->all.nodes[i];
        work_drop(node->work);
        event_state_drop(node->event);
        set_clear(&node->earlier);
        free(node);
    }
    for (size_t i = 0; i < graph->user_object_count; i++)
        release_user_object(graph->user_objects[i], 1);
    set_clear(&graph->all);
    free(graph->user_objects);
    pool_return(&graphs, graph);
}

CUgraphNode graph_add(CUgraph graph, CUgraphNodeType type, struct sim_work *work,
                      struct event_state *event) {
    CUgraphNode node = sim_new(sizeof *node);
    *node = (struct CUgraphNode_st){
        .index = graph->all.count, .type = type, .work = work_keep(work), .event = event};
    if (event)
        event->references++;
    graph->allocates |= type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || type == CU_GRAPH_NODE_TYPE_MEM_FREE;
    SIM_APPEND(graph->all.nodes, graph->all.count, node);
    return node;
}

/* Compares only addresses, since a node of a destroyed graph is freed memory. */
static CUresult check_nodes(CUgraph graph, const CUgraphNode *nodes, size_t count) {
    graph_check(graph);
    for (size_t i = 0; i < count; i++)
        if (!set_has(&graph->all, nodes[i]))
            return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

void graph_keep_user_object(CUgraph graph, CUuserObject object) {
    object->references++;
    SIM_APPEND(graph->user_objects, graph->user_object_count, object);
}

CUresult cuGraphDestroy(CUgraph graph) {
    ENTER();
    graph_destroy(graph_check(graph));
    return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    ENTER();
    const struct node_set *all = &graph_check(graph)->all;
    for (size_t i = 0; nodes && i < *count; i++)
        nodes[i] = i < all->count ? all->nodes[i] : NULL;
    if (!nodes || *count > all->count)
        *count = all->count;
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) {
    ENTER();
    *type = node->type;
    return CUDA_SUCCESS;
}

CUresult cuGraphAddEventRecordNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *earlier,
                                   size_t count, CUevent event) {
    ENTER();
    TRY(check_nodes(graph, earlier, count));
    CUgraphNode added =
        graph_add(graph, CU_GRAPH_NODE_TYPE_EVENT_RECORD, NULL, event_check(event)->state);
    set_add(&added->earlier, earlier, count);
    *node = added;
    return CUDA_SUCCESS;
}

/* Adding an edge that exists, or removing one that does not, is an error. */
static CUresult check_edges(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                            size_t count, bool exist) {
    TRY(check_nodes(graph, from, count));
    TRY(check_nodes(graph, to, count));
    for (size_t i = 0; i < count; i++)
        if (from[i] == to[i] || set_has(&to[i]->earlier, from[i]) != exist)
            return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                                size_t count) {
    ENTER();
    TRY(check_edges(graph, from, to, count, false));
    for (size_t i = 0; i < count; i++)
        set_add(&to[i]->earlier, &from[i], 1);
    return CUDA_SUCCESS;
}

CUresult cuGraphRemoveDependencies(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                                   size_t count) {
    ENTER();
    TRY(check_edges(graph, from, to, count, true));
    if (graph->allocates)
        return CUDA_ERROR_NOT_SUPPORTED;
    for (size_t i = 0; i < count; i++) {
        struct node_set *earlier = &to[i]->earlier;
        const size_t place = set_find(earlier, from[i]);
        if (place < earlier->count)
            earlier->nodes[place] = earlier->nodes[--earlier->count];
    }
    return CUDA_SUCCESS;
}

CUresult cuUserObjectCreate(CUuserObject *object, void *argument, CUhostFn destroy,
                            unsigned references, unsigned flags) {
    ENTER();
    if (references == 0 || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
        return CUDA_ERROR_INVALID_VALUE;
    *object = pool_take(&user_objects);
    (*object)->destroy = destroy;
    (*object)->argument = argument;
    (*object)->references = references;
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
    ENTER();
    release_user_object(pool_check(&user_objects, object), count);
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                 unsigned flags) {
    ENTER();
    pool_check(&user_objects, object);
    for (unsigned i = 0; i < count; i++)
        graph_keep_user_object(graph_check(graph), object);
    if (flags & CU_GRAPH_USER_OBJECT_MOVE)
        release_user_object(object, count);
    return CUDA_SUCCESS;
}
