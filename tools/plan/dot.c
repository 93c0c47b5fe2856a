/* Draws a ring or trees for Graphviz, with each rack and host as a cluster. */
#include "plan.h"

#include "algorithms/shapes.h"

#include <stdio.h>

static const struct form *form_to_draw(const struct question *question)
{
    for (const struct form *const *form = forms; *form; form++)
        if ((*form)->algorithm == question->drawn &&
            (*form)->operation == operations[question->call.operation].runs_as)
            return *form;
    refuse("%s has no %s form; run without --dot to see those that it has",
           operations[question->call.operation].name, algorithm_names[question->drawn]);
}

static void print_host(const struct question *question, int host)
{
    const struct layout *layout = &question->layout;
    double slowness = layout->slowness[host];
    if (slowness > 1)
        printf("  subgraph cluster_%d { label=\"host %d, %s\"; color=orange;", host, host,
               phrase_rate(question->model.network.bandwidth / slowness).text);
    else
        printf("  subgraph cluster_%d { label=\"host %d\"; color=gray;", host, host);
    for (int position = layout->host_start[host]; position < layout->host_start[host + 1]; position++)
        printf(" %d;", layout->rank_at[position]);
    puts(" }");
}

static void print_hosts(const struct question *question)
{
    const struct layout *layout = &question->layout;
    for (int rack = 0, host = 0; rack < layout->racks; rack++) {
        if (layout->racks > 1)
            printf("  subgraph cluster_rack_%d { label=\"rack %d\"; color=blue;\n", rack, rack);
        while (host < layout->hosts && layout->rack_of[host] == rack)
            print_host(question, host++);
        if (layout->racks > 1)
            puts("  }");
    }
}

static void print_edge(const struct layout *layout, int from, int to, const char *attributes)
{
    printf("  %d -> %d [%s%s];\n", from, to, attributes,
           layout->host_of[from] != layout->host_of[to] ? ", penwidth=2.5" : "");
}

static void print_ring(const struct layout *layout, const struct call *call)
{
    int next = ring_of(layout).next;
    /* A rooted collective cuts the ring open at its root. */
    bool cut = (call->operation == OPERATION_BROADCAST && next == call->root) ||
               (call->operation == OPERATION_REDUCE && layout->rank == call->root);
    if (!cut && next != layout->rank)
        print_edge(layout, layout->rank, next, "color=black");
}

static void print_family(const struct layout *layout, struct family family, const char *attributes)
{
    for (int i = 0; i < family.child_count; i++)
        print_edge(layout, layout->rank, family.children[i], attributes);
}

static void print_edges(const struct layout *layout, const struct form *form, const struct call *call)
{
    bool inward = form->operation == OPERATION_REDUCE || form->operation == OPERATION_GATHER;
    if (form->algorithm == ALGORITHM_RING)
        print_ring(layout, call);
    else if (form->operation != OPERATION_ALLREDUCE)
        print_family(layout, binomial_family(layout, call->root), inward ? "dir=back" : "dir=forward");
    else
        print_family(layout, binary_family(layout, 0), "dir=both, color=black");
    if (form->algorithm == ALGORITHM_DOUBLE_TREE)
        print_family(layout, binary_family(layout, 1), "dir=both, color=red, constraint=false");
}

void print_dot(const struct question *question)
{
    const struct form *form = form_to_draw(question);
    struct layout layout = question->layout;
    printf("digraph xylem {\n  label=\"%s %s; thick edges cross the network\";\n  rankdir=%s;\n  node "
           "[shape=circle];\n",
           form_name(form).text, operations[question->call.operation].name,
           form->algorithm == ALGORITHM_RING ? "LR" : "TB");
    print_hosts(question);
    for (layout.rank = 0; layout.rank < layout.size; layout.rank++)
        print_edges(&layout, form, &question->call);
    puts("}");
}
