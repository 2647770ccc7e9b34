#include "cli/bench/options.h"

#include "cli/bench/operations.h"
#include "cli/cli.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MAX_BYTES (UINT64_C(4) << 30)
#define PREFIX "LAMPO_"

enum { MAX_CALLS = 10000, MAX_TOKENS = 65536, MAX_OFFSET = 4096, MAX_GROUPED = 1024 };

typedef const char *number_parser(const char *text, uint64_t *value);

const char *const mode_names[MODES] = {"graph", "spaced", "busy", "eager", "host"};
const char *const peer_names[PEERS] = {"nccl", "unmixed", "symmetric"};

/* Where nccl-tests has an option, its names are kept. */
static const struct option known[] = {{"minbytes", required_argument, NULL, 'b'},
                                      {"maxbytes", required_argument, NULL, 'e'},
                                      {"stepfactor", required_argument, NULL, 'f'},
                                      {"sizes", required_argument, NULL, 's'},
                                      {"collectives", required_argument, NULL, 'O'},
                                      {"datatype", required_argument, NULL, 'd'},
                                      {"op", required_argument, NULL, 'o'},
                                      {"ranks", required_argument, NULL, 'g'},
                                      {"root", required_argument, NULL, 'r'},
                                      {"modes", required_argument, NULL, 'm'},
                                      {"peers", required_argument, NULL, 'p'},
                                      {"iters", required_argument, NULL, 'n'},
                                      {"warmup_iters", required_argument, NULL, 'w'},
                                      {"cudagraph", required_argument, NULL, 'G'},
                                      {"timeout", required_argument, NULL, 'T'},
                                      {"json", required_argument, NULL, 'J'},
                                      {"csv", required_argument, NULL, OPTION_CSV},
                                      {"tokens", required_argument, NULL, OPTION_TOKENS},
                                      {"hidden", required_argument, NULL, OPTION_HIDDEN},
                                      {"offset", required_argument, NULL, OPTION_OFFSET},
                                      {"agg_iters", required_argument, NULL, OPTION_GROUPED},
                                      {"with", required_argument, NULL, OPTION_WITH},
                                      {"in-place", no_argument, NULL, OPTION_IN_PLACE},
                                      {"threads", no_argument, NULL, OPTION_THREADS},
                                      {"processes", no_argument, NULL, OPTION_PROCESSES},
                                      {"help", no_argument, NULL, 'h'},
                                      {0}};

static const struct option *find_option(int value) {
    const struct option *option = known;
    while (option->val != value)
        option++;
    return option;
}

static _Noreturn void refuse(int option, const char *value, const char *cause) {
    die(EXIT_USAGE, "--%s cannot be \"%s\": %s", find_option(option)->name, value, cause);
}

bool list_contains(const struct list *list, uint64_t item) {
    for (int i = 0; i < list->count; i++)
        if (list->items[i] == item)
            return true;
    return false;
}

void list_add(struct list *list, uint64_t item) {
    if (list_contains(list, item))
        return;
    if (list->count == MAX_ITEMS)
        die(EXIT_USAGE, "a list holds at most %d items", MAX_ITEMS);
    list->items[list->count++] = item;
}

static uint64_t number(int option, const char *text, number_parser *parse, uint64_t min,
                       uint64_t max) {
    uint64_t value = 0;
    const char *cause = parse(text, &value);
    if (cause)
        refuse(option, text, cause);
    if (value < min || value > max)
        refuse(option, text, text_of("it must be from %" PRIu64 " to %" PRIu64, min, max));
    return value;
}

static int integer(int option, const char *text, int min, int max) {
    return (int)number(option, text, lampo_parse_integer, min, max);
}

static void read_numbers(struct list *list, int option, const char *text, number_parser *parse,
                         uint64_t min, uint64_t max) {
    list->count = 0;
    for (char *rest = strdupa(text), *item; (item = strsep(&rest, ","));)
        list_add(list, number(option, item, parse, min, max));
}

/* NULL past the last. */
static const char *choice_name(int option, int index) {
    switch (option) {
    case 'O':
        return index < OPERATIONS ? operations[index].name : NULL;
    case 'd':
        return index < ncclNumTypes ? types[index].name : NULL;
    case 'o':
        return index < ncclNumOps ? reduction_names[index] : NULL;
    case 'm':
        return index < MODES ? mode_names[index] : NULL;
    default:
        return index < PEERS ? peer_names[index] : NULL;
    }
}

/* all_reduce, all-reduce and AllReduce are one name. */
static bool same_name(const char *typed, const char *name) {
    for (;; typed++, name++) {
        typed += strspn(typed, "_- ");
        name += strspn(name, "_");
        if (strncasecmp(typed, name, 1) != 0 || !*name)
            return !*typed && !*name;
    }
}

static void add_choice(struct list *list, int option, const char *typed) {
    char choices[512] = "the choices are ";
    bool found = false;
    for (int i = 0; choice_name(option, i); i++) {
        if (same_name(typed, "all") || same_name(typed, choice_name(option, i)) ||
            (option == 'd' && same_name(typed, types[i].alias))) {
            list_add(list, i);
            found = true;
        }
        size_t used = strlen(choices);
        snprintf(choices + used, sizeof choices - used, "%s, ", choice_name(option, i));
    }
    if (!found)
        refuse(option, typed, text_of("%s%sor all", choices, option == 'p' ? "none " : ""));
}

static void read_choices(struct list *list, int option, const char *text) {
    list->count = 0;
    for (char *rest = strdupa(text), *item; (item = strsep(&rest, ","));)
        if (option != 'p' || !same_name(item, "none"))
            add_choice(list, option, item);
}

static void read_setting(struct variant *variant, const char *typed, const char *value) {
    char *name = text_of("%s%s", strncasecmp(typed, PREFIX, strlen(PREFIX)) ? PREFIX : "", typed);
    enum lampo_variable_id id = lampo_variable_nearest(name, strlen(name));
    const struct lampo_variable *variable = &lampo_variables[id];
    if (strcasecmp(name, variable->name) != 0)
        refuse(OPTION_WITH, typed,
               text_of("it is not a setting. Did you mean %s?", variable->name));
    const char *cause = lampo_variable_check(id, value);
    if (cause)
        refuse(OPTION_WITH, variant->text,
               text_of("%s. %s takes %s", cause, variable->name, variable->form->description));
    variant->values[id] = text_of("%s", value);
    free(name);
}

/* Values hold commas too, so settings are taken from the end: a name follows the last comma before
 * an equals sign. */
static void read_variant(struct options *options, const char *text) {
    if (options->variant_count == MAX_VARIANTS)
        refuse(OPTION_WITH, text, text_of("it can be given at most %d times", MAX_VARIANTS - 1));
    struct variant *variant = &options->variants[options->variant_count++];
    *variant = (struct variant){.text = text};
    for (char *copy = strdupa(text), *comma = copy; comma;) {
        char *equals = strrchr(copy, '=');
        if (!equals)
            refuse(OPTION_WITH, text, "the form is NAME=VALUE[,NAME=VALUE...]");
        *equals = '\0';
        comma = strrchr(copy, ',');
        read_setting(variant, comma ? comma + 1 : copy, equals + 1);
        if (comma)
            *comma = '\0';
    }
}

static bool set_list(struct options *options, int option, const char *value) {
    struct list *choices = option == 'O'   ? &options->operations
                           : option == 'd' ? &options->types
                           : option == 'o' ? &options->reductions
                           : option == 'm' ? &options->modes
                           : option == 'p' ? &options->peers
                                           : NULL;
    if (choices)
        read_choices(choices, option, value);
    else if (option == 's')
        read_numbers(&options->sizes, option, value, lampo_parse_size, 1, MAX_BYTES);
    else if (option == 'g')
        read_numbers(&options->ranks, option, value, lampo_parse_integer, 2, LAMPO_MAX_RANKS);
    else if (option == OPTION_TOKENS)
        read_numbers(&options->tokens, option, value, lampo_parse_integer, 1, MAX_TOKENS);
    else if (option == OPTION_HIDDEN)
        read_numbers(&options->hidden, option, value, lampo_parse_integer, 8, LAMPO_MAX_HIDDEN);
    else
        return false;
    return true;
}

void options_set(struct options *options, int option, const char *value) {
    if (set_list(options, option, value))
        return;
    if (option == 'b')
        options->first_bytes = number(option, value, lampo_parse_size, 1, MAX_BYTES);
    else if (option == 'e')
        options->last_bytes = number(option, value, lampo_parse_size, 1, MAX_BYTES);
    else if (option == 'f')
        options->factor = integer(option, value, 2, 1 << 20);
    else if (option == 'r')
        options->root = integer(option, value, 0, LAMPO_MAX_RANKS - 1);
    else if (option == 'n')
        options->calls = integer(option, value, 1, MAX_CALLS);
    else if (option == 'w')
        options->warmups = integer(option, value, 0, MAX_CALLS);
    else if (option == 'G' && integer(option, value, 0, MAX_ITEMS) == 0)
        read_choices(&options->modes, 'm', mode_names[MODE_EAGER]);
    else if (option == 'G')
        options->repeats = integer(option, value, 1, MAX_ITEMS);
    else if (option == 'T')
        options->timeout_ns = number(option, value, lampo_parse_duration, 0, UINT64_MAX);
    else if (option == 'J')
        options->json = value;
    else if (option == OPTION_CSV)
        options->csv = value;
    else if (option == OPTION_OFFSET)
        options->offset = integer(option, value, 0, MAX_OFFSET);
    else if (option == OPTION_GROUPED)
        options->grouped = integer(option, value, 1, MAX_GROUPED);
    else if (option == OPTION_WITH)
        read_variant(options, value);
    else if (option == OPTION_IN_PLACE)
        options->in_place = true;
    else
        options->workers = option == OPTION_THREADS ? WORKERS_THREADS : WORKERS_PROCESSES;
}

void options_init(struct options *options) {
    static const struct {
        int option;
        const char *value;
    } defaults[] = {{'O', "all_reduce,all_to_all"},
                    {'m', "graph"},
                    {'d', "bfloat16"},
                    {'o', "sum"},
                    {'p', "all"},
                    {'f', "2"},
                    {'n', "40"},
                    {'G', "11"},
                    {'w', "5"},
                    {'T', "120"},
                    {OPTION_HIDDEN, "4096"},
                    {OPTION_GROUPED, "8"}};
    *options = (struct options){.variant_count = 1, .variants[0].text = ""};
    for (int i = 0; i < COUNT_OF(defaults); i++)
        options_set(options, defaults[i].option, defaults[i].value);
}

static void complete(struct options *options) {
    /* An end that is not given yields to one that is. */
    uint64_t first = options->first_bytes, last = options->last_bytes;
    if (!first)
        first = last && last < 1 << 10 ? last : 1 << 10;
    if (!last)
        last = first > 1 << 20 ? first : 1 << 20;
    if (first > last)
        die(EXIT_USAGE, "--minbytes is above --maxbytes");
    if (options->sizes.count == 0)
        for (uint64_t bytes = first; bytes <= last; bytes *= options->factor)
            list_add(&options->sizes, bytes);
    for (int i = 0; i < options->hidden.count; i++)
        if (options->hidden.items[i] % 8)
            die(EXIT_USAGE, "--hidden must be a multiple of 8");
    if (list_contains(&options->operations, OP_ALL_REDUCE_RMSNORM))
        list_add(&options->operations, OP_ALL_REDUCE_ROWS);
}

void options_parse(struct options *options, int argc, char **argv, const int *allowed,
                   const char *help) {
    struct option subset[COUNT_OF(known)] = {0};
    for (int i = 0; allowed && allowed[i]; i++)
        subset[i] = *find_option(allowed[i]);
    for (int option; (option = next_option(argc, argv, allowed ? subset : known, help)) != -1;)
        options_set(options, option, optarg);
    refuse_arguments(argc, argv);
    complete(options);
}
