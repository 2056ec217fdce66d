/* Reads lines of `delta epsilon rate noise steps [rate noise steps]`, and prints each one's epsilon; or,
 * where an epsilon is given, the noise that it needs. */
#include "privacy/accountant.h"

#include <stdio.h>
#include <stdlib.h>

int main(void) {
    char line[512];
    while (fgets(line, sizeof line, stdin)) {
        double numbers[8];
        char *at = line;
        for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
            numbers[i] = strtod(at, &at);
        const fl_spending spent[] = {{numbers[2], numbers[3], numbers[4]},
                                     {numbers[5], numbers[6], numbers[7]}};
        printf("%.17g\n", numbers[1] > 0 ? fl_noise_for(spent[0].rate, spent[0].steps, numbers[1], numbers[0])
                                         : fl_epsilon(spent, 2, numbers[0]));
    }
    return 0;
}
