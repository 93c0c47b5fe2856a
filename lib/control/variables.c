/* Reads the environment variables of launchers. */
#include "control/variables.h"

#include "util/parse.h"
#include "util/text.h"

#include <stdlib.h>

struct variable variable(const char *name)
{
    struct variable value = {""};
    const char *text = getenv(name);
    if (text && !parse_trim(text, value.text, sizeof value.text))
        text_copy(value.text, sizeof value.text, text);
    return value;
}

bool variable_is_set(const char *name)
{
    return variable(name).text[0] != '\0';
}

long long variable_number(const char *name)
{
    long long number;
    return parse_integer(variable(name).text, &number) && number >= 0 ? number : -1;
}

xylem_status variable_read(const char *name, int least, int most, int *number)
{
    long long parsed = variable_number(name);
    if (parsed < least || parsed > most)
        return fail(XYLEM_ERR_ARGUMENT, "the launcher's %s is \"%s\"; it must be a number from %d to %d",
                    name, variable(name).text, least, most);
    *number = (int)parsed;
    return XYLEM_OK;
}
