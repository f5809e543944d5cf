package shop;

import java.util.Optional;
import org.springframework.context.annotation.Primary;
import org.springframework.context.annotation.Profile;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Propagation;
import org.springframework.transaction.annotation.Transactional;

/** Classic mistakes. BUG=name swaps one of them in for the correct part. Copy nothing here. */
final class Mistakes {
    static void switchOn(String bug) {
        switch (bug) {
            case "" -> {}
            case "open-in-view" -> System.setProperty("spring.jpa.open-in-view", "true");
            case "requires-new" -> System.setProperty("spring.profiles.active", bug);
            default -> {
                System.err.println("BUG=" + bug + " is unknown; choose from open-in-view, requires-new");
                System.exit(1);
            }
        }
    }

    /** The caller's transaction is suspended, but keeps its connection while this takes another. */
    @Service
    @Primary
    @Profile("requires-new")
    static class CatalogInNewTransaction extends Catalog {
        @Override
        @Transactional(readOnly = true, propagation = Propagation.REQUIRES_NEW)
        public Optional<Product> find(long id) {
            return super.find(id);
        }
    }
}
